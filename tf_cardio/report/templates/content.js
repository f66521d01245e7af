// The cohort as the command wrote it, and how its values read.

// From before any script changed it, for a case that is saved as a page.
const pristine = document.documentElement.cloneNode(true);
const { cohort, cases, isAlone } = JSON.parse($("content").textContent);
const caseNamed = new Map(cases.map((entry) => [entry.name, entry]));
const columns = cohort.columns.filter(({ key }) => cases.some(({ values }) => key in values));

const linkTo = (entry) => `#case=${encodeURIComponent(entry.name)}`;
const fileOf = (entry, file) => `./${encodeURIComponent(entry.name)}/${file}`;
const shown = (entry, column) => entry.values[column.key]?.toFixed(column.decimals) ?? "";
const spaced = (name) => name.replaceAll("_", " ").replace(/\bef\b/, "EF");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const badge = (kind, text = kind) => html("mark", { class: kind }, text);

function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
