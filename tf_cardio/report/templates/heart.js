// Surfaces that beat and turn. They are drawn without WebGL, which remote desktops often lack.

class Heart {
  yaw = 0.6;
  pitch = 0.55;

  static async of(content, holder) {
    const numbers = async ({ counts, step }) => Float32Array.from(await unpack(counts, Int16Array), (n) => n * step);
    const surfaces = content.surfaces.map(async (surface) => ({
      name: surface.name,
      rgb: surface.rgb,
      faces: await unpack(surface.faces, Uint16Array),
      vertices: await numbers(surface.vertices),
      thickness: await numbers(surface.thickness),
      confidence: await numbers(surface.confidence),
    }));
    return new Heart(content, await Promise.all(surfaces), await numbers(content.contours), holder);
  }

  constructor(content, surfaces, contours, holder) {
    Object.assign(this, { content, surfaces, contours, reach: 0 });
    for (const { vertices: v } of surfaces) {
      for (let i = 0; i < v.length; i += 3) this.reach = Math.max(this.reach, Math.sqrt(v[i] ** 2 + v[i + 1] ** 2 + v[i + 2] ** 2));
    }
    const onchange = () => this.draw();
    this.canvas = html("canvas", { tabindex: 0, role: "img", "aria-label": "The heart in 3D. Drag, or use the arrow keys." });
    this.colouring = html("select", { onchange, "aria-label": "Colour by" },
      html("option", { value: "thickness" }, "Wall thickness"), html("option", { value: "confidence" }, "Confidence"));
    this.key = html("span");
    for (const surface of surfaces) surface.box = html("input", { type: "checkbox", checked: "", onchange });
    holder.replaceChildren(this.canvas, html("p", {}, this.colouring, this.key),
      html("p", { class: "surfaces" }, surfaces.map(({ box, name }) => html("label", {}, box, name))));
    onDrag(this.canvas, (right, down) => this.turn(right, down));
    this.canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.turn(...step);
    };
  }

  turn(right, down) {
    this.yaw += right / 100;
    this.pitch += down / 100;
    this.draw();
  }

  show(frame, hasContours) {
    Object.assign(this, { frame, hasContours });
    this.draw();
  }

  draw() {
    const size = clamp(Math.round(1.5 * this.canvas.clientWidth), 300, 720);
    if (this.image?.width !== size) {
      this.canvas.width = this.canvas.height = size;
      this.image = new ImageData(size, size);
      this.depths = new Float32Array(size * size);
    }
    this.image.data.fill(0);
    this.depths.fill(-Infinity);
    const kind = this.colouring.value, scale = this.content.scales[kind];
    if (kind !== this.kind) {
      const [low, high, unit, stops] = scale, style = `background: linear-gradient(to right, ${stops.map((rgb) => `rgb(${rgb})`)})`;
      this.key.replaceChildren(`${low}`, html("span", { class: "scale", style }), `${high} ${unit}`);
      this.kind = kind;
    }
    for (const surface of this.surfaces.filter(({ box }) => box.checked)) {
      const points = this.project(this.inFrame(surface.vertices));
      const ownScale = surface.rgb && [0, 1, "", [surface.rgb, surface.rgb]];
      const colours = shaded(points, surface.faces, this.inFrame(surface[kind]), ownScale || scale);
      this.fillFaces(points, surface.faces, colours, this.inFrame(surface.thickness));
    }
    if (this.hasContours && this.frame === this.content.frame) this.dotContours();
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
  }

  inFrame(values) {
    const count = values.length / this.content.frames;
    return values.subarray(this.frame * count, (this.frame + 1) * count);
  }

  // To [right, down, toward the viewer], in pixels.
  project(points) {
    const half = this.image.width / 2, scale = (0.97 * half) / this.reach, result = new Float32Array(points.length);
    const [cosYaw, sinYaw, cosPitch, sinPitch] = [this.yaw, this.pitch].flatMap((a) => [Math.cos(a), Math.sin(a)]);
    for (let i = 0; i < points.length; i += 3) {
      const x = points[i], y = points[i + 1], z = points[i + 2], away = x * sinYaw + y * cosYaw;
      result[i] = half + scale * (x * cosYaw - y * sinYaw);
      result[i + 1] = half - scale * (z * cosPitch + away * sinPitch);
      result[i + 2] = scale * (z * sinPitch - away * cosPitch);
    }
    return result;
  }

  // Each pixel takes the nearest face that has wall there.
  fillFaces(points, faces, colours, thickness) {
    const { data, width } = this.image, depths = this.depths;
    for (let i = 0; i < faces.length; i += 3) {
      const a = 3 * faces[i], b = 3 * faces[i + 1], c = 3 * faces[i + 2];
      const ax = points[a], ay = points[a + 1], bx = points[b] - ax, by = points[b + 1] - ay, cx = points[c] - ax, cy = points[c + 1] - ay;
      const area = bx * cy - by * cx, right = ax + Math.max(0, bx, cx), bottom = ay + Math.max(0, by, cy);
      if (!area) continue;
      for (let y = Math.ceil(ay + Math.min(0, by, cy)); y <= bottom; y++) {
        for (let x = Math.ceil(ax + Math.min(0, bx, cx)); x <= right; x++) {
          const v = ((x - ax) * cy - (y - ay) * cx) / area, w = ((y - ay) * bx - (x - ax) * by) / area, u = 1 - v - w;
          if (u < -1e-4 || v < -1e-4 || w < -1e-4) continue;
          const depth = u * points[a + 2] + v * points[b + 2] + w * points[c + 2], at = y * width + x;
          if (depth <= depths[at] || u * thickness[a / 3] + v * thickness[b / 3] + w * thickness[c / 3] <= 0) continue;
          depths[at] = depth;
          for (let k = 0; k < 3; k++) data[4 * at + k] = u * colours[a + k] + v * colours[b + k] + w * colours[c + k];
          data[4 * at + 3] = 255;
        }
      }
    }
  }

  dotContours() {
    const { data, width } = this.image, points = this.project(this.contours);
    for (let i = 0; i < points.length; i += 3) {
      const x = Math.round(points[i]), y = Math.round(points[i + 1]), at = y * width + x;
      // A point is lifted a little, so that one on the surface shows.
      if (Math.min(x, y) < 0 || Math.max(x, y) > width - 2 || points[i + 2] + width / 30 < this.depths[at]) continue;
      for (const pixel of [at, at + 1, at + width, at + width + 1]) data.set([0, 114, 178, 255], 4 * pixel);
    }
  }
}

// Each vertex's colour on the scale, darker as the surface turns from the viewer.
function shaded(points, faces, values, [low, high, , stops]) {
  const normals = new Float32Array(points.length), colours = new Float32Array(points.length);
  for (let i = 0; i < faces.length; i += 3) {
    const a = 3 * faces[i], b = 3 * faces[i + 1], c = 3 * faces[i + 2];
    for (let k = 0; k < 3; k++) {
      const m = (k + 1) % 3, n = (k + 2) % 3;
      const part = (points[b + m] - points[a + m]) * (points[c + n] - points[a + n]) - (points[b + n] - points[a + n]) * (points[c + m] - points[a + m]);
      normals[a + k] += part;
      normals[b + k] += part;
      normals[c + k] += part;
    }
  }
  values.forEach((value, vertex) => {
    const i = 3 * vertex, length = Math.sqrt(normals[i] ** 2 + normals[i + 1] ** 2 + normals[i + 2] ** 2);
    const light = 0.4 + (0.6 * Math.abs(normals[i + 2])) / (length || 1);
    const along = clamp((value - low) / (high - low), 0, 0.9999) * (stops.length - 1), below = Math.floor(along);
    for (let k = 0; k < 3; k++) colours[i + k] = light * (stops[below][k] + (along - below) * (stops[below + 1][k] - stops[below][k]));
  });
  return colours;
}
