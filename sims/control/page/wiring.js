// Draws the bench: a box for each device, with a row for each wired value, and a wire from each source to what it feeds.

import { make, shape } from "./dom.js";

// In pixels. page.css gives each row of a box the same height.
const [WIDTH, ROW, COLUMN_GAP, BOX_GAP, LANE, MARGIN] = [196, 22, 56, 12, 7, 24];
const TRACKS = 4; // Wires that go round the boxes take turns on this many tracks between two columns.

const deviceOf = (place) => place.slice(0, place.indexOf("."));

export class Wiring {
  /** `go` takes the name of a device or of a value, as in `scope.ch1`. */
  constructor(panel, go) {
    this.panel = panel;
    this.go = go;
  }

  /** Draws the bench again if its wiring has changed. */
  show(devices) {
    const wires = [...devices.values()].flatMap((device) => device.wires);
    const summary = JSON.stringify([[...devices.values()].map(({ name, facts }) => [name, facts.model]), wires]);
    if (summary === this.summary) return;
    this.summary = summary;
    const columns = columnsOf(wires);
    const unwired = [...devices.values()].filter(({ name }) => !columns.has(name));
    this.panel.querySelector(".unwired").replaceChildren(...unwired.map((device) => this.box(device, [])));
    this.panel.querySelector(".count").textContent = `${wires.length || "no"} wire${wires.length === 1 ? "" : "s"}`;
    this.draw(devices, wires, columns);
  }

  draw(devices, wires, columns) {
    const wired = [...new Set(wires.flatMap(({ from, to }) => [to, from]))];
    const bottoms = []; // Where the next box of each column goes.
    const points = new Map();
    const boxes = [...columns].map(([name, column]) => {
      const places = wired.filter((place) => deviceOf(place) === name);
      const [x, y] = [MARGIN + column * (WIDTH + COLUMN_GAP), bottoms[column] ?? 0];
      places.forEach((place, row) => points.set(place, { x, y: y + (row + 1.5) * ROW, column }));
      bottoms[column] = y + (places.length + 1) * ROW + BOX_GAP;
      const box = this.box(devices.get(name), places.map((place) => this.row(place, wires)));
      Object.assign(box.style, { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px` });
      return box;
    });
    let [height, detours] = [Math.max(0, ...bottoms), 0];
    const paths = wires.filter(({ from, to }) => from !== to).map(({ from, to }) => {
      const [start, end] = [points.get(from), points.get(to)];
      let d;
      if (deviceOf(from) === deviceOf(to)) d = within(start, end);
      else if (end.column === start.column + 1) d = across(start, end);
      else d = around(start, end, (height += LANE) - LANE, MARGIN - 4 * (detours++ % TRACKS));
      return shape("path", { d, "data-from": from, "data-to": to }, shape("title", {}, `${from} feeds ${to}`));
    });
    const svg = this.panel.querySelector("svg");
    svg.setAttribute("width", bottoms.length && bottoms.length * (WIDTH + COLUMN_GAP) + MARGIN);
    svg.setAttribute("height", height);
    svg.querySelector("g").replaceChildren(...paths);
    this.panel.querySelector(".boxes").replaceChildren(...boxes);
  }

  box({ name, facts, isPlant }, rows) {
    const kind = isPlant ? "plant" : facts.model.split(/[\\/]/).pop();
    const model = kind === name ? "" : make("span", { className: "dim" }, kind);
    const heading = make("button", { title: `${name}: ${facts.model}`, onclick: () => this.go(name) }, make("b", {}, name), model);
    return make("div", { className: isPlant ? "box plant" : "box" }, heading, ...rows);
  }

  row(place, wires) {
    const feeds = wires.filter(({ to }) => to === place);
    const title = feeds.length ? `${place}, fed by ${feeds.map(({ from }) => from).join(", ")}` : place;
    const name = make("span", {}, place.slice(place.indexOf(".") + 1));
    const row = make("button", { title, ariaLabel: title }, name, make("span", { className: "dim" }, feeds[0]?.kind ?? ""));
    row.onclick = () => this.go(place);
    row.onmouseenter = row.onfocus = () => this.light(place);
    row.onmouseleave = row.onblur = () => this.light(null);
    return row;
  }

  light(place) {
    for (const path of this.panel.querySelectorAll("g path")) {
      path.classList.toggle("lit", path.dataset.from === place || path.dataset.to === place);
    }
  }
}

/**
 * Gives each wired device the column after that of its rightmost source. In a loop of wires, the wire that
 * closes the loop is ignored.
 */
function columnsOf(wires) {
  const columns = new Map();
  const begun = new Set();
  function settle(name) {
    if (!begun.has(name)) {
      begun.add(name);
      const sources = wires.filter(({ to }) => deviceOf(to) === name).map(({ from }) => deviceOf(from));
      columns.set(name, Math.max(-1, ...sources.map(settle)) + 1);
    }
    return columns.get(name) ?? -1;
  }
  for (const { to } of wires) settle(deviceOf(to));
  return columns;
}

function across(start, end) {
  const middle = end.x - COLUMN_GAP / 2;
  return `M${start.x + WIDTH} ${start.y} C${middle} ${start.y} ${middle} ${end.y} ${end.x - 8} ${end.y} h8`;
}

function within(start, end) {
  const bulge = start.x - Math.min(MARGIN + 6, 16 + Math.abs(end.y - start.y) / 5);
  return `M${start.x} ${start.y + 4} C${bulge} ${start.y + 4} ${bulge} ${end.y} ${end.x - 6} ${end.y} h6`;
}

/** A wire that leads back, or past a column, runs below the boxes. */
function around(start, end, below, aside) {
  return `M${start.x + WIDTH} ${start.y} h${aside} V${below} H${end.x - aside + 2} V${end.y} H${end.x}`;
}
