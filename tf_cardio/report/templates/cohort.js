// The table of cases, with its filters and plots.

// Laying out a table takes time in proportion to the rows on show.
const ROWS_AT_ONCE = 1000;
const MOST_PLOTS = 4;
const collator = new Intl.Collator(undefined, { numeric: true });
const table = { ranked: [], listed: [], limit: ROWS_AT_ONCE, sortedBy: null, sign: 1 };

const flagNames = (entry) => [...(entry.error === null ? [] : ["failed"]), ...entry.flags.map(({ name }) => name)];
const editedBadge = (entry) => entry.is_edited && badge("edited");

// `by` gives what a case sorts by, which is undefined for a blank.
const TEXT_COLUMNS = [
  { title: "Case", by: (entry) => entry.name, cell: (entry) => html("a", { href: linkTo(entry) }, entry.name) },
  {
    title: "Flags",
    by: (entry) => flagNames(entry).join() || undefined,
    cell: (entry) => [...flagNames(entry).map((name) => badge(name === "failed" ? name : "flagged", spaced(name))), editedBadge(entry)],
  },
  { title: "Decision", by: (entry) => verdictOf(entry) || undefined, cell: verdictBadge },
];
const COMMENT_COLUMN = { title: "Comment", by: (entry) => entry.latest?.comment || undefined, cell: (entry) => entry.latest?.comment };
const NUMBER_COLUMNS = columns.map((column) => ({
  ...column, isNumber: true, by: (entry) => entry.values[column.key], cell: (entry) => shown(entry, column),
}));

function prepareCohort() {
  // Once, so that no row moves away while it is being decided.
  const need = (entry) => (isDecided(entry) ? 4 : verdictOf(entry) ? 0 : ["", "flagged", "failed", "unflagged"].indexOf(entry.status));
  table.ranked = cases.toSorted((a, b) => need(a) - need(b) || collator.compare(a.name, b.name));

  const counts = new Map();
  for (const name of cases.flatMap(flagNames).sort()) counts.set(name, (counts.get(name) ?? 0) + 1);
  const choices = [["", "Flagged or not"], ["*", "Any flag"], ["-", "No flag"], ...[...counts].map(([name, n]) => [name, `${spaced(name)} (${n})`])];
  $("by-flag").append(...choices.map(([value, text]) => html("option", { value }, text)));

  const models = new Set(cases.map(({ model }) => model).filter(Boolean)).size;
  $("models").hidden = models < 2;
  $("models").textContent = `These cases come from ${models} different models. Run them all again to compare them.`;

  $("filters").oninput = showCohort;
  $("more").onclick = () => {
    table.limit *= 2;
    showCohort();
  };
  $("start").onclick = () => (location.hash = linkTo(table.listed.find((entry) => !isDecided(entry)) ?? table.listed[0]));
  $("cases").tBodies[0].onclick = ({ target }) => {
    if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a").click();
  };
  listCases();
}

function listCases() {
  const name = $("by-name").value.trim().toLowerCase(), flag = $("by-flag").value, verdict = $("by-decision").value;
  const hasFlag = (names) => ({ "": true, "*": names.length > 0, "-": !names.length })[flag] ?? names.includes(flag);
  table.listed = table.ranked.filter((entry) =>
    entry.name.toLowerCase().includes(name) && hasFlag(flagNames(entry)) &&
    (verdict === "open" ? !isDecided(entry) : !verdict || verdictOf(entry) === verdict));
  const { sortedBy, sign } = table;
  if (!sortedBy) return;
  const compare = sortedBy.isNumber ? (a, b) => a - b : collator.compare;
  table.listed.sort((first, second) => {
    const a = sortedBy.by(first), b = sortedBy.by(second);
    return isGiven(a) && isGiven(b) ? sign * compare(a, b) : isGiven(b) - isGiven(a);
  });
}

function showCohort() {
  listCases();
  const { listed, limit } = table, count = (test) => cases.filter(test).length;
  $("counts").textContent = `${counted(cases.length, "case")}: ${count((entry) => entry.status === "flagged")} flagged, ` +
    `${count((entry) => entry.status === "failed")} failed. ${count(isDecided)} decided.`;
  $("matches").textContent = listed.length < cases.length ? `${listed.length} of ${cases.length}` : "";
  $("start").disabled = !listed.length;
  $("more").hidden = listed.length <= limit;
  $("more").textContent = `Show more (${listed.length - limit} left)`;

  const numbers = NUMBER_COLUMNS.filter((column) => column.is_main || $("all-columns").checked);
  const all = [...TEXT_COLUMNS, ...numbers, ...(cases.some(COMMENT_COLUMN.by) ? [COMMENT_COLUMN] : [])];
  $("cases").tHead.replaceChildren(html("tr", {}, all.map(heading)));
  const row = (entry) => html("tr", {}, all.map((column, index) =>
    html(index ? "td" : "th", { class: !column.isNumber && "text" }, column.cell(entry))));
  $("cases").tBodies[0].replaceChildren(...listed.slice(0, limit).map(row));

  const plots = cohort.plots.filter((plot) => pointsOf(cases, plot).length > 1).slice(0, MOST_PLOTS);
  $("plots").replaceChildren(...plots.map((plot) => scatter(listed, plot)));
  showProgress();
}

function heading(column, index) {
  const isSorted = column === table.sortedBy;
  const onclick = () => {
    Object.assign(table, { sortedBy: column, sign: isSorted ? -table.sign : 1 });
    showCohort();
    $("cases").tHead.querySelectorAll("button")[index].focus();
  };
  return html("th", { class: !column.isNumber && "text", "aria-sort": isSorted && (table.sign > 0 ? "ascending" : "descending") },
    html("button", { onclick }, column.title, html("small", {}, column.unit || "\u00a0")));
}
