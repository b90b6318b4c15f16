// Plots with a scale: a value over the last stretch of simulated time, and an instrument's last trace.

import { make, shape, write } from "./dom.js";

const WINDOW_S = 30;
const MOST_POINTS = 600;
const PREFIXES = ["p", "n", "µ", "m", "", "k", "M", "G"];
const COLOURS = 8;
const UNPREFIXED = PREFIXES.indexOf("");

/** Writes a number with as many digits as it takes to tell it from one that is `step` away. */
function label(number, step, unit = "") {
  if (Math.abs(number) < step * 1e-9) number = 0; // So small a number is only a rounding error.
  const size = Math.abs(number) || step;
  let power = 0; // The prefix stands for 1000 to this power.
  if (number && /^(s|Hz|V|A)$/.test(unit)) {
    const highest = PREFIXES.length - 1 - UNPREFIXED;
    power = Math.max(-UNPREFIXED, Math.min(highest, Math.floor(Math.log10(size) / 3)));
  }
  const digits = step ? Math.min(15, Math.max(4, Math.ceil(Math.log10(size / step)) + 2)) : 4;
  const scaled = Number((number / 1000 ** power).toPrecision(digits));
  const text = Math.abs(scaled) >= 1e9 ? scaled.toExponential() : scaled;
  return `${text} ${PREFIXES[UNPREFIXED + power]}${unit}`.trim();
}

/** Returns SVG paths for a viewBox that is 1000 wide and 100 high. A level that is not a number leaves a gap. */
function curve(xs, ys, [left, right], [low, high], stepwise) {
  const paths = { line: "", dots: "" }; // A point with a gap on each side is a dot.
  ys.forEach((y, index) => {
    if (!Number.isFinite(y)) return;
    const across = right > left ? (1000 * (xs[index] - left)) / (right - left) : 500;
    const down = high > low ? 100 * ((high - y) / (high - low)) : 50;
    if (Number.isFinite(ys[index - 1])) paths.line += stepwise ? `H${across}V${down}` : `L${across} ${down}`;
    else paths[Number.isFinite(ys[index + 1]) ? "line" : "dots"] += `M${across} ${down}h0`;
  });
  return paths;
}

function frame(className) {
  const svg = shape("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": true });
  const [y, x] = ["y", "x"].map((axis) => make("div", { className: axis }));
  return { svg, x, y, element: make("figure", { className: `plot ${className}` }, y, svg, x) };
}

function mark(axis, texts) {
  if (axis.childElementCount !== texts.length) axis.replaceChildren(...texts.map(() => make("span")));
  texts.forEach((text, index) => write(axis.children[index], text));
}

/**
 * Plots a value over time. The line is drawn in steps, since a slope between two samples might never have
 * happened.
 */
export class History {
  constructor(always) {
    Object.assign(this, frame("history"), { always });
    this.paths = { line: shape("path", {}), dots: shape("path", { class: "dots" }) };
    this.svg.append(...Object.values(this.paths));
    this.clear();
  }

  clear() {
    this.points = [];
    this.changes = 0;
    this.element.hidden = !this.always;
  }

  /** If the clock has `jumped` since the last sample, nothing is drawn for the time between. */
  add(time, level, jumped) {
    const { points } = this;
    const last = points.at(-1);
    if (last?.time === time && Object.is(last.level, level)) return;
    if (jumped && last?.time < time) points.push({ time: last.time, level: NaN });
    if (last && !Object.is(last.level, level)) {
      this.changes++;
      if (this.changes > 2) this.element.hidden = false;
    }
    points.push({ time, level });
    // At a high speed the window widens, so that it still holds a curve.
    while (points.length > MOST_POINTS || (points.length > 100 && points[1].time < time - WINDOW_S)) points.shift();
    if (!this.element.hidden) this.draw(time);
  }

  draw(now) {
    const [times, levels] = ["time", "level"].map((key) => this.points.map((point) => point[key]));
    const known = levels.filter(Number.isFinite);
    const [low, high] = [Math.min(...known), Math.max(...known)];
    const isFlat = low === high && known.length === levels.length;
    const drawn = isFlat ? { line: "M0 50H1000", dots: "" } : curve(times, levels, [times[0], now], [low, high], true);
    for (const [key, path] of Object.entries(this.paths)) if (drawn[key] !== path.getAttribute("d")) path.setAttribute("d", drawn[key]);
    mark(this.y, (high > low ? [high, low] : known.slice(0, 1)).map((level) => label(level, high - low)));
    const span = isFlat ? 0 : now - times[0]; // A flat line gets no time label, which saves a layout at each sample.
    mark(this.x, [span ? `-${Number(span.toPrecision(span < 100 ? 2 : 4))} s` : "", "now"]);
  }
}

/** Round numbers that span the range, about four steps apart. */
function ticks(low, high) {
  if (!(high - low > Math.abs(high) * 1e-12)) [low, high] = [low - (Math.abs(low) || 1) / 2, high + (Math.abs(high) || 1) / 2];
  const decade = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = decade * [1, 2, 5, 10].find((factor) => (high - low) / (decade * factor) <= 5.001);
  const [first, last] = [Math.floor(low / step + 1e-3), Math.ceil(high / step - 1e-3)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

export class Trace {
  /** A Trace for a device whose value `trace` holds lines or is still empty, or else null. */
  static of({ trace }) {
    const { value, type } = trace ?? {};
    return !type && value?.constructor === Object && ("lines" in value || !Object.keys(value).length) ? new Trace() : null;
  }

  constructor() {
    Object.assign(this, frame("trace"));
    this.legend = this.element.appendChild(make("figcaption"));
  }

  replaces(name) {
    return name === "trace";
  }

  show({ trace }) {
    if (trace === this.shown) return;
    const { x = [], x_unit, lines = {}, y_unit, digital } = (this.shown = trace).value;
    const names = Object.keys(lines);
    const points = Object.values(lines).flat();
    const levels = points.filter(Number.isFinite);
    const notes = [];
    if (!points.length) notes.push("No trace yet. An acquisition shows here when it ends.");
    if (levels.length < points.length) notes.push("Points that are over range or unknown are not drawn.");
    if (points.length === 1 && levels.length) notes.push(`One point: ${levels[0]} ${y_unit}`);
    const colour = (index) => `line${index % COLOURS}`;
    const keys = names.map((name, index) => make("span", { className: colour(index) }, name));
    this.legend.replaceChildren(...(digital ? [] : keys), ...notes.map((note) => make("div", {}, note)));
    this.element.classList.toggle("empty", !levels.length);
    this.element.classList.toggle("digital", Boolean(digital));
    if (!levels.length) return;

    const range = (numbers) => [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
    const [left, right] = range(x);
    const marks = digital ? [] : ticks(...range(levels));
    const rows = digital ? names.length : marks.length - 1;
    const grid = Array.from({ length: rows + 1 }, (_, row) => `M0 ${(100 * row) / rows}H1000`).join("") + "M0 0V100M500 0V100M1000 0V100";
    // A digital line has a lane of its own, which is two units high. Its levels 0 and 1 are in the middle.
    const scale = (index) => (digital ? [2 * (index - rows) + 1.5, 2 * index + 1.5] : [marks[0], marks.at(-1)]);
    const paths = names.flatMap((name, index) => {
      const { line, dots } = curve(x, lines[name], [left, right], scale(index), digital);
      return [line && shape("path", { class: colour(index), d: line }), dots && shape("path", { class: `dots ${colour(index)}`, d: dots })];
    });
    this.svg.replaceChildren(shape("path", { class: "grid", d: grid }), ...paths.filter(Boolean));
    mark(this.y, digital ? names : marks.toReversed().map((level) => label(level, marks[1] - marks[0], y_unit)));
    const places = right > left ? [left, (left + right) / 2, right] : [left];
    mark(this.x, places.map((at) => label(at, (right - left) / 2, x_unit)));
  }
}
