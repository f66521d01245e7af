// A case as a page of its own, or on one sheet.

// What A4 and Letter both have within their margins.
const SHEET_PIXELS = (255 / 25.4) * 96;

// This very page, with one case in it and that case's images.
function savePage(entry, embedded) {
  const copy = pristine.cloneNode(true), { latest, ...rest } = entry;
  const content = { cohort, cases: [{ ...rest, decision: latest, embedded }], isAlone: true };
  copy.querySelector("#content").textContent = JSON.stringify(content).replaceAll("<", "\\u003c");
  download(`${entry.name}.html`, `<!doctype html>\n${copy.outerHTML}`, "text/html");
}

// Lays the page out as for paper, to draw it at that size and to learn how far it must shrink.
addEventListener("beforeprint", () => {
  const { body } = document, styles = [$("narrow-style"), $("print-style")];
  body.style.removeProperty("--to-one-sheet");
  if (!current.entry) return;
  current.cine?.clock.stopAt(current.cine.content.frame);
  [styles[0].media, styles[1].media] = ["not all", "all"];
  body.style.setProperty("--to-one-sheet", Math.min(1, SHEET_PIXELS / body.offsetHeight));
  current.cine?.draw();
  [styles[0].media, styles[1].media] = ["screen", "print"];
});
addEventListener("afterprint", () => current.cine?.draw());
