// Two columns against each other. Each point is a link to its case.

const PLOT = { width: 320, height: 220, left: 46, right: 305, top: 8, bottom: 180 };

function axisFor(values, from, to) {
  const least = values.reduce((a, b) => Math.min(a, b)), most = values.reduce((a, b) => Math.max(a, b));
  const span = Math.max(most - least, Math.abs(most) / 20) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= span / 5);
  const first = Math.floor((least - span / 50) / step), last = Math.ceil((most + span / 50) / step);
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, i) => +((first + i) * step).toPrecision(6)),
    at: (value) => +(from + ((to - from) * (value / step - first)) / (last - first)).toFixed(1),
  };
}

const pointsOf = (entries, { x, y }) => entries.filter(({ values }) => x in values && y in values);

function scatter(entries, plot) {
  const [x, y] = [plot.x, plot.y].map((key) => columns.find((column) => column.key === key));
  const points = pointsOf(entries, plot), { left, right, top, bottom } = PLOT;
  const title = (column) => column.title + (column.unit && ` (${column.unit})`);
  const picture = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": `${y.title} against ${x.title}` },
    svg("text", { class: "title", x: (left + right) / 2, y: bottom + 33 }, title(x)),
    svg("text", { class: "title", transform: `translate(11,${(top + bottom) / 2}) rotate(-90)` }, title(y)));
  if (!points.length) return picture;

  const along = (column) => (plot.should_agree ? [x, y] : [column]).flatMap(({ key }) => points.map(({ values }) => values[key]));
  const across = axisFor(along(x), left, right), up = axisFor(along(y), bottom, top);
  const grid = [...across.ticks.map((tick) => `M${across.at(tick)},${top}V${bottom}`), ...up.ticks.map((tick) => `M${left},${up.at(tick)}H${right}`)];
  const shapes = { unflagged: "m-3.5,0a3.5,3.5 0 1 0 7,0a3.5,3.5 0 1 0 -7,0", flagged: "m0,-5l5,9h-10z", excluded: "m-3.5,-3.5l7,7m0,-7l-7,7" };
  const marks = points.toReversed().map((entry) => {
    const kind = verdictOf(entry) === "excluded" ? "excluded" : entry.flags.length ? "flagged" : "unflagged";
    // The table is the keyboard's way to an outlier.
    return svg("a", { href: linkTo(entry), tabindex: -1, class: kind },
      svg("title", {}, `${entry.name}: ${[x, y].map((c) => `${c.title} ${shown(entry, c)} ${c.unit}`.trim()).join(", ")}`),
      svg("path", { d: `M${across.at(entry.values[x.key])},${up.at(entry.values[y.key])}${shapes[kind]}` }));
  });
  return fill(picture, {}, [
    svg("path", { class: "grid", d: grid.join("") }),
    plot.should_agree && svg("path", { class: "equal", d: `M${left},${bottom}L${right},${top}` }),
    across.ticks.map((tick) => svg("text", { x: across.at(tick), y: bottom + 15 }, `${tick}`)),
    up.ticks.map((tick) => svg("text", { class: "up", x: left - 5, y: up.at(tick) + 4 }, `${tick}`)),
    marks,
  ]);
}
