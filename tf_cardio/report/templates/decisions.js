// A reader's decisions. The browser keeps them, and they go to the output folder as a CSV file.

const storageKey = (entry) => `tf_cardio/${cohort.id}/${entry.name}`;
const timeOf = (decision) => (decision ? Date.parse(decision.decided_at) : 0);

function inStorage(use) {
  try {
    return use(localStorage);
  } catch {
    $("no-storage").hidden = false;
  }
}

// An entry's `decision` is the folder's, and `latest` is that or a later one from this browser.
function recallDecisions() {
  for (const entry of cases) {
    const kept = inStorage((storage) => JSON.parse(storage.getItem(storageKey(entry))));
    entry.latest = timeOf(kept) > timeOf(entry.decision) ? kept : entry.decision;
  }
}

function decide(entry, change) {
  // Later than the one that it replaces, whatever another computer's clock said.
  const decided_at = new Date(Math.max(Date.now(), timeOf(entry.latest) + 1)).toISOString();
  entry.latest = { decision: "", comment: "", labels: entry.labels, ...entry.latest, ...change, decided_at };
  inStorage((storage) => storage.setItem(storageKey(entry), JSON.stringify(entry.latest)));
}

function verdictOf({ latest, labels }) {
  if (!latest?.decision) return "";
  return latest.labels && latest.labels !== labels ? "stale" : latest.decision;
}

const isDecided = (entry) => ["accepted", "excluded"].includes(verdictOf(entry));

function verdictBadge(entry) {
  const verdict = verdictOf(entry);
  const text = { accepted: "✓ accepted", excluded: "✕ excluded", stale: `stale: was ${entry.latest?.decision}` }[verdict];
  return text ? badge(verdict, text) : "";
}

function showProgress() {
  const pending = cases.filter((entry) => entry.latest !== entry.decision).length;
  for (const button of document.querySelectorAll(".save-decisions")) {
    button.textContent = `Save decisions${pending ? ` (${pending} new)` : ""}`;
    button.disabled = !cases.some((entry) => entry.latest);
    button.onclick = saveDecisions;
  }
  $("pending").hidden = !pending;
  $("pending").textContent = `cases.csv doesn't have ${counted(pending, "decision")} yet. ` +
    "Save them as decisions.csv in this report's folder, and run the command again.";
}

function saveDecisions() {
  const fields = ["decision", "comment", "labels", "decided_at"];
  // An apostrophe keeps a spreadsheet from running a cell, and the first character tells it the encoding.
  const cell = (text) => `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
  const rows = cases.filter((entry) => entry.latest).map(({ name, latest }) => [name, ...fields.map((field) => latest[field])].map(cell));
  download("decisions.csv", `\ufeff${[["case", ...fields], ...rows].join("\r\n")}\r\n`, "text/csv");
}
