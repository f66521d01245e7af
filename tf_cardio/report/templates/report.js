// Which page the address stands for.

let address = null;

// At once, so that the next key already goes to the next case.
function navigate(hash) {
  location.hash = hash;
  route();
}

function route() {
  if (address === location.hash) return;
  address = location.hash;
  const entry = isAlone ? cases[0] : caseNamed.get(new URLSearchParams(address.slice(1)).get("case"));
  const left = current.entry;
  $("cohort").hidden = Boolean(entry);
  $("case").hidden = !entry;
  document.title = entry ? `${entry.name} · ${cohort.title}` : cohort.title;
  if (entry) {
    if (!left || !current.queue.includes(entry)) current.queue = table.listed.includes(entry) ? table.listed : table.ranked;
    showCase(entry);
    $("name").focus();
    scrollTo(0, 0);
  } else {
    closeCase();
    showCohort();
    $("cases").tBodies[0].rows[table.listed.indexOf(left)]?.querySelector("a").focus();
  }
}

history.scrollRestoration = "manual";
document.body.classList.toggle("alone", Boolean(isAlone));
recallDecisions();
prepareCohort();
prepareCase();
addEventListener("hashchange", route);
// Another tab has decided something.
addEventListener("storage", () => {
  recallDecisions();
  if (!current.entry) return showCohort();
  $("comment").value = current.entry.latest?.comment ?? "";
  showDecision(current.entry);
});
route();
