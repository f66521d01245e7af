// The page of one case.

const MOST_PLACES = 6;
// `queue` is the table's order when the reader left it.
const current = { entry: null, cine: null, queue: [], loads: new Map(), jumps: 0 };

function loadViewer(entry) {
  return new Promise((resolve, reject) => {
    if (entry.embedded) return resolve(entry.embedded);
    // The query keeps the browser from showing an earlier run's.
    const script = html("script", { src: `${fileOf(entry, entry.viewer)}?${entry.labels}` });
    script.onload = script.onerror = () => {
      script.remove();
      if (script.content) resolve(script.content);
      else reject(new Error(`${entry.viewer} is missing or damaged`));
    };
    document.head.append(script);
  }).then(async (content) => ({ content, decoded: await decodedCine(content) }));
}

function closeCase() {
  current.cine?.clock.stop();
  current.entry = current.cine = null;
}

async function showCase(entry) {
  closeCase();
  current.entry = entry;
  current.jumps = 0;
  const index = current.queue.indexOf(entry), [previous, next] = [current.queue[index - 1], current.queue[index + 1]];
  $("name").textContent = entry.name;
  $("position").textContent = `${index + 1} of ${current.queue.length}`;
  for (const [id, other] of [["previous", previous], ["next", next]]) {
    $(id).disabled = !other;
    $(id).onclick = () => navigate(linkTo(other));
  }
  $("comment").value = entry.latest?.comment ?? "";
  $("accept").disabled = !entry.facts.length;
  $("save-page").disabled = Boolean(entry.viewer) || entry.figures.length > 0;
  $("save-page").onclick = () => savePage(entry);
  showDecision(entry);
  showValues(entry);
  $("facts").replaceChildren(...entry.facts.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]));
  showFigures(entry.figures.map((figure) => ({ ...figure, address: fileOf(entry, figure.file) })));
  // The last case's images keep the layout steady, but must not pass for this one's.
  $("study").classList.add("loading");
  if (!entry.viewer) return withoutCine();

  const load = (one) => [one, current.loads.get(one) ?? loadViewer(one)];
  current.loads = new Map([load(entry), ...[...current.loads].filter(([one]) => one === previous || one === next)]);
  const loaded = await current.loads.get(entry).catch((error) => error);
  if (current.entry !== entry || current.cine) return;
  if (loaded instanceof Error) {
    current.loads.delete(entry);
    $("flags").append(finding("failed", "The images can't be shown", `${loaded.message}.`, "Keep the cases' folders beside the report, or run the command again."));
    return withoutCine();
  }
  $("study").className = "";
  showFigures(loaded.decoded.figures);
  current.cine = new Cine(loaded.decoded);
  $("save-page").disabled = false;
  $("save-page").onclick = () => savePage(entry, loaded.content);
  if (!next?.viewer) return;
  current.loads.set(...load(next));
  // A failure shows when that case is opened.
  current.loads.get(next).catch(() => {});
}

function withoutCine() {
  $("study").className = "no-cine";
  $("curve").replaceChildren();
}

function showDecision(entry) {
  const verdict = verdictOf(entry);
  $("badges").replaceChildren(editedBadge(entry) || "", verdictBadge(entry));
  $("accept").ariaPressed = verdict === "accepted";
  $("exclude").ariaPressed = verdict === "excluded";
  $("undecide").disabled = !verdict;
  $("printed-comment").textContent = entry.latest?.comment ? `Comment: ${entry.latest.comment}` : "";
  const flagged = (kind) => ({ name, reason, places }) => {
    const [title, advice] = cohort.advice[name] ?? [spaced(name), ""];
    const buttons = entry.viewer ? (places.length ? places : [[null, null, null]]).slice(0, MOST_PLACES).map(placeButton) : [];
    return finding(kind, title, reason, advice, buttons);
  };
  $("flags").replaceChildren(...[
    entry.error !== null && finding("failed", "This case failed", entry.error),
    verdict === "stale" && finding("stale", "The decision is stale", `The labels have changed since the case was ${entry.latest.decision}.`, "Check it, and decide again."),
    ...entry.flags.map(flagged("flagged")),
    ...entry.notes.map(flagged("note")),
  ].filter(Boolean));
  showProgress();
}

const finding = (kind, title, reason, advice, buttons = []) =>
  html("li", { class: kind }, html("b", {}, `${title}.`), ` ${reason} `, advice && html("i", {}, `${advice} `), buttons);

function placeButton(place) {
  const [slice, frame, name] = place;
  const parts = [name, slice !== null && `slice ${slice}`, frame !== null && `frame ${frame}`].filter(Boolean);
  const onclick = () => current.cine?.goToPlace(place);
  return html("button", { onclick }, `Show ${parts.join(", ")}`.trim());
}

function showValues(entry) {
  const filled = columns.filter(({ key }) => key in entry.values);
  const rows = filled.filter((column) => !column.beside).map((column) => {
    const beside = filled.filter((other) => other.beside === column.key);
    const sign = beside[0]?.title.startsWith("±") ? "± " : "";
    const extra = beside.length ? `${sign}${beside.map((other) => shown(entry, other)).join(" to ")} ${beside[0].unit}` : "";
    return html("tr", {}, html("th", { scope: "row" }, column.title), html("td", {}, shown(entry, column)), html("td", {}, column.unit), html("td", {}, extra));
  });
  $("values").replaceChildren(html("table", {}, rows));
}

function showFigures(figures) {
  $("figures").replaceChildren(...figures.map(({ address, caption, file, is_wide }) =>
    html("figure", { class: is_wide && "wide" },
      file.endsWith(".html") ? html("iframe", { src: address, title: caption }) : html("img", { src: address, alt: file }),
      html("figcaption", {}, caption))));
}

function prepareCase() {
  const decideAndGoOn = (decision) => () => {
    const { entry, queue } = current;
    decide(entry, { decision, labels: entry.labels });
    $("said").textContent = `${decision || "cleared"}: ${entry.name}`;
    const next = queue[queue.indexOf(entry) + 1];
    if (decision && !isAlone) navigate(next ? linkTo(next) : "#");
    else showDecision(entry);
  };
  $("accept").onclick = decideAndGoOn("accepted");
  $("exclude").onclick = decideAndGoOn("excluded");
  $("undecide").onclick = decideAndGoOn("");
  $("comment").oninput = ({ target }) => {
    decide(current.entry, { comment: target.value.trim() });
    showDecision(current.entry);
  };
  $("comment").onkeydown = (event) => {
    if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
    event.preventDefault();
    $("name").focus({ preventScroll: true });
  };
  $("print").onclick = () => print();
  addEventListener("resize", () => current.cine?.draw());
}
