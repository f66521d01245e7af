// Elements, packed arrays and the clock of a cine.

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const isGiven = (value) => value !== undefined && value !== null && value !== false;

// Strings among the children become text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (isGiven(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(isGiven));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

async function unpack(text, Kind) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Kind(await new Response(stream).arrayBuffer());
}

// Calls `move(right, down)` with each step of a drag, in pixels.
function onDrag(element, move) {
  let last = null;
  element.onpointerdown = (event) => {
    last = event;
    element.setPointerCapture(event.pointerId);
  };
  element.onpointermove = (event) => {
    if (!last) return;
    move(event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  };
  element.onlostpointercapture = () => (last = null);
}

class Clock {
  isPlaying = false;

  constructor(frames, intervalMs, frame, onChange) {
    Object.assign(this, { frames, frame, onChange, intervalMs: intervalMs ?? 1000 / frames });
  }

  // A few phases would only flicker.
  begin() {
    if (this.frames > 4 && !matchMedia("(prefers-reduced-motion)").matches) this.play();
    else this.stopAt(this.frame);
  }

  play() {
    const first = this.frame;
    let start;
    const tick = (now) => {
      this.request = requestAnimationFrame(tick);
      start ??= now;
      const frame = (first + Math.floor((now - start) / this.intervalMs)) % this.frames;
      if (frame === this.frame) return;
      this.frame = frame;
      this.onChange();
    };
    this.request = requestAnimationFrame(tick);
    this.isPlaying = true;
    this.onChange();
  }

  stop() {
    cancelAnimationFrame(this.request);
    this.isPlaying = false;
  }

  stopAt(frame) {
    this.stop();
    this.frame = (frame + this.frames) % this.frames;
    this.onChange();
  }
}
