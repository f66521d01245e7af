// A case's images: one large, all of them small, and ED above ES. They share a frame and a zoom.

const ZOOM = { least: 0.7, most: 8, step: 1.25 };
const WHEEL_STEP = 50;

async function decodedPlane(plane) {
  const image = html("img", { src: plane.grey });
  const [labels] = await Promise.all([unpack(plane.labels, Uint8Array), new Promise((done) => (image.onload = image.onerror = done))]);
  const name = plane.remark ? `${plane.name}, ${plane.remark}` : plane.name;
  return { ...plane, image, labels, title: plane.slice === null ? name : `slice ${plane.slice}`, paths: [] };
}

// Apart from `Cine`, so that the next case can be made ready without being shown.
async function decodedCine(content) {
  const planes = await Promise.all([...content.stack, ...content.views].map(decodedPlane));
  const holder = html("div"), heart = content.heart && (await Heart.of(content.heart, holder));
  return { ...content, planes, stack: planes.slice(0, content.stack.length), views: planes.slice(content.stack.length), heart, holder };
}

class Cine {
  zoom = 1;
  pan = [0, 0];

  constructor(content) {
    const { stack, views, planes, phases, frames } = (this.content = content);
    const listed = stack.filter((plane) => plane.is_listed);
    this.plane = this.middle = listed[Math.floor((listed.length - 1) / 2)] ?? views[0];
    this.clock = new Clock(frames, content.interval_ms, content.frame, () => this.drawFrame());

    this.moving = [...views, ...listed].map((plane) => this.tile(plane));
    $("views").replaceChildren(...this.moving.slice(0, views.length).map(({ button }) => button));
    $("stack").replaceChildren(...this.moving.slice(views.length).map(({ button }) => button));
    const rows = Object.entries(phases).map(([name, frame]) => [...listed, ...views].map((plane) => this.tile(plane, frame, name)));
    this.still = rows.flat();
    $("phases").replaceChildren(...rows.map((row) => html("div", { class: "tiles" }, row.map(({ button }) => button))));
    $("study").style.setProperty("--across", Math.ceil(Math.sqrt(listed.length)));
    $("study").style.setProperty("--in-row", Math.max(Math.ceil(this.moving.length / Math.ceil(this.moving.length / 14)), 6));
    $("study").style.setProperty("--in-print", Math.ceil(this.moving.length / 2));
    $("heart").replaceChildren(content.holder);
    $("study").classList.toggle("has-heart", Boolean(content.heart));
    $("study").classList.toggle("has-phases", rows.length > 0);
    $("rv-key").hidden = Boolean(content.heart) && !content.heart.surfaces.some(({ name }) => name === "RV");
    $("atria-key").hidden = !views.some(({ labels }) => labels.some((label) => (ATRIA >> label) & 1));
    $("caption").textContent = content.caption;

    $("frame").max = frames - 1;
    $("slice").max = planes.length - 1;
    $("play").disabled = $("frame").disabled = frames < 2;
    $("to-ed").disabled = $("to-es").disabled = !rows.length;
    this.addCurves();
    this.listen();
    this.clock.begin();
    this.drawStills();
  }

  // Without a frame of its own, a tile follows the clock.
  tile(plane, frame, phase) {
    const canvas = html("canvas"), name = plane.slice ?? plane.title;
    const onclick = () => this.reveal(plane, frame);
    const label = phase ? `${plane.title} at ${phase}` : plane.title;
    const button = html("button", { class: "tile", tabindex: -1, title: label, "aria-label": label, onclick },
      canvas, html("span", {}, phase ? `${phase} ${name}` : `${name}`));
    return { plane, frame, canvas, button };
  }

  // The first is of the ventricles, and has its place beside the numbers.
  addCurves() {
    const { curves = [], frames } = this.content;
    this.curves = curves.map((curve) => {
      const holder = html("div"), caption = html("figcaption");
      holder.innerHTML = curve.svg;
      const picture = holder.firstElementChild, { width, height } = picture.dataset;
      const cursor = svg("path", { class: "cursor", d: `M0,0V${height}` }), frameWidth = width / frames;
      picture.append(cursor);
      picture.onpointerdown = picture.onpointermove = ({ buttons, clientX }) => {
        const { x } = new DOMPoint(clientX).matrixTransform(picture.getScreenCTM().inverse());
        if (buttons) this.clock.stopAt(clamp(Math.floor(x / frameWidth), 0, frames - 1));
      };
      return { ...curve, cursor, frameWidth, caption, figure: html("figure", { class: "curve" }, holder, caption) };
    });
    const figures = this.curves.map(({ figure }) => figure);
    $("curve").replaceChildren(...figures.slice(0, 1));
    $("curves").replaceChildren(...figures.slice(1));
    $("study").classList.toggle("has-curves", figures.length > 1);
  }

  listen() {
    const { clock, content } = this, large = $("large");
    $("play").onclick = () => (clock.isPlaying ? clock.stopAt(clock.frame) : clock.play());
    $("frame").oninput = ({ target }) => clock.stopAt(target.valueAsNumber);
    $("slice").oninput = ({ target }) => this.go(content.planes[target.valueAsNumber]);
    $("to-ed").onclick = () => clock.stopAt(content.phases.ED);
    $("to-es").onclick = () => clock.stopAt(content.phases.ES);
    $("contours").onchange = () => this.draw();
    $("zoom-in").onclick = () => this.zoomBy(ZOOM.step);
    $("zoom-out").onclick = () => this.zoomBy(1 / ZOOM.step);
    $("zoom-reset").onclick = () => {
      this.pan = [0, 0];
      this.zoomBy(1 / this.zoom);
    };
    onDrag(large, (...pixels) => {
      const side = content.side_mm;
      this.pan = this.pan.map((mm, k) => clamp(mm + (pixels[k] * side) / this.zoom / large.clientWidth, -side / 2, side / 2));
      this.draw();
    });
    let turned = 0;
    large.onwheel = (event) => {
      event.preventDefault();
      if (event.ctrlKey) return this.zoomBy(Math.exp(-clamp(event.deltaY, -25, 25) / 100));
      // A touchpad sends many small steps.
      turned += event.deltaY;
      if (Math.abs(turned) < WHEEL_STEP) return;
      this.step(Math.sign(turned), 0);
      turned = 0;
    };
  }

  step(slices, frames) {
    const { planes } = this.content;
    this.go(planes[planes.indexOf(this.plane) + slices] ?? this.plane, frames ? this.clock.frame + frames : undefined);
  }

  go(plane, frame) {
    this.plane = plane;
    if (isGiven(frame)) this.clock.stopAt(frame);
    else this.drawFrame();
  }

  reveal(plane, frame) {
    this.go(plane, frame);
    $("large").scrollIntoView({ block: "nearest" });
  }

  goToPlace([slice, frame, name]) {
    const distance = (plane) => Math.abs(plane.slice - slice);
    // A reconstruction shows only the slices that have labels.
    const [nearest] = this.content.stack.filter((plane) => plane.slice !== null).sort((a, b) => distance(a) - distance(b));
    const plane = slice === null ? this.content.planes.find((each) => each.name === name) : nearest;
    this.reveal(plane ?? this.middle, frame ?? this.content.frame);
  }

  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, ZOOM.least, ZOOM.most);
    this.draw();
  }

  draw() {
    this.drawFrame();
    this.drawStills();
  }

  drawStills() {
    for (const { canvas, plane, frame } of this.still) this.paint(canvas, { ...plane, lines: [] }, frame);
  }

  drawFrame() {
    const { frame, isPlaying } = this.clock, { heart, interval_ms, phases, planes, frames } = this.content;
    this.paint($("large"), this.plane, frame);
    for (const { canvas, plane } of this.moving) this.paint(canvas, plane, frame);
    heart?.show(frame, $("contours").checked && !isPlaying);

    for (const { button, plane } of this.moving) button.classList.toggle("chosen", plane === this.plane);
    const time = [frames > 1 && `frame ${frame}`, interval_ms && `${Math.round(frame * interval_ms)} ms`, Object.keys(phases).find((name) => phases[name] === frame)];
    $("large").ariaLabel = $("where").textContent = [this.plane.title, ...time].filter(Boolean).join(" · ");
    $("frame").value = frame;
    $("slice").value = planes.indexOf(this.plane);
    // Rewriting it under a pressed mouse button would lose the click.
    if ($("play").textContent !== (isPlaying ? "Pause" : "Play")) $("play").textContent = isPlaying ? "Pause" : "Play";
    for (const { cursor, frameWidth, caption, lines, unit } of this.curves) {
      cursor.setAttribute("transform", `translate(${(frame + 0.5) * frameWidth})`);
      const measured = Object.entries(lines).filter(([, values]) => values[frame] !== null);
      const texts = measured.map(([name, values]) => `${name} ${values[frame].toFixed(unit === "ml" ? 0 : 1)} ${unit}`);
      caption.textContent = `Frame ${frame}: ${texts.join(", ") || "not measured"}`;
    }
  }

  paint(canvas, plane, frame) {
    // Enough pixels for paper too.
    const cssSize = canvas.clientWidth || 120, size = Math.max(Math.round(cssSize * devicePixelRatio), 240);
    if (canvas.width !== size || canvas.height !== size) canvas.width = canvas.height = size;
    const { columns, rows, across } = plane, pen = canvas.getContext("2d"), scale = (size * this.zoom) / this.content.side_mm;
    const toCanvas = new DOMMatrix().translate(size / 2, size / 2).scale(scale).translate(...this.pan);
    const fromPixels = toCanvas.multiply(new DOMMatrix(plane.to_view));
    const stroke = (path, matrix, { colour, isDashed }) => {
      const placed = new Path2D();
      placed.addPath(path, matrix);
      pen.strokeStyle = colour;
      pen.setLineDash(isDashed ? [4 * pen.lineWidth, 2 * pen.lineWidth] : []);
      pen.stroke(placed);
    };
    pen.fillRect(0, 0, size, size);
    pen.setTransform(fromPixels);
    pen.drawImage(plane.image, (frame % across) * columns, Math.floor(frame / across) * rows, columns, rows, 0, 0, columns, rows);
    pen.resetTransform();
    if (!$("contours").checked) return;

    pen.lineWidth = ((cssSize > 300 ? 1.8 : 1.2) * size) / cssSize;
    const labels = plane.labels.subarray(frame * rows * columns, (frame + 1) * rows * columns);
    plane.paths[frame] ??= CONTOURS.map(({ bits }) => outline(labels, columns, rows, bits));
    CONTOURS.forEach((style, index) => stroke(plane.paths[frame][index], fromPixels, style));
    const line = plane.lines[this.content.stack.indexOf(this.plane)];
    if (line) stroke(lineWhere(...line, this.content.side_mm), toCanvas, { colour: "#fff" });
  }
}

// The points at which a x + b y + c = 0.
function lineWhere(a, b, c, reach) {
  const length = Math.hypot(a, b), [x, y] = [a, b].map((part) => (-c * part) / length ** 2), [dx, dy] = [-b, a].map((part) => (reach * part) / length);
  return new Path2D(`M${x - dx},${y - dy}L${x + dx},${y + dy}`);
}
