// Draws a liquid handler's deck from above. The drawing replaces the rows of the values in DRAWN. One SVG
// unit is a millimetre.

import { make, shape, tell } from "./dom.js";

const DRAWN = ["deck", "volumes_uL", "contents_uL", "tips", "pipettes", "findings"];
// This many errors are listed, and as many warnings, so that warnings cannot push an error out.
const LATEST_FINDINGS = 5;
const MOST_LISTED_WELLS = 1000;
const MARGIN_MM = 9; // The room below each piece of labware, for its name.
const SLOTS_PER_ROW = 3;
const MOST_OUTLINED_WELLS = 1536; // In a finer grid, empty wells are too small to see.

const style = new CSSStyleSheet();
style.replaceSync(`
  .deck svg { display: block; width: 100%; max-height: 60vh; margin: 8px 0; }
  .deck rect { fill: none; stroke: var(--line); stroke-width: .6; }
  .deck .labware { fill: var(--back); }
  .deck .liquid { fill: var(--in); stroke: var(--in); }
  .deck .tip { fill: var(--dim); stroke: none; }
  .deck text { fill: var(--text); font-size: 7px; text-anchor: middle; }
  .deck ul { margin: 0; padding: 0; font: 12px var(--mono); list-style: none; overflow-wrap: anywhere; }
  .deck li.warning { color: var(--warn); }
  .deck li.error, .deck .verdict { margin: 0; color: var(--bad); font-weight: bold; }
  .deck rect.failing { stroke: var(--bad); stroke-width: 2; }
  .deck .wells { max-height: 11em; margin: 8px 0; overflow: auto; font: 12px var(--mono); }
  .deck table { width: 100%; border-spacing: 0; }
  .deck th, .deck td { padding: 0 2ch 0 0; text-align: left; vertical-align: top; }
  .deck th { position: sticky; top: 0; background: var(--back); }
  .deck tr > :nth-child(2) { text-align: right; white-space: nowrap; }
`);
document.adoptedStyleSheets.push(style);

export class Deck {
  /** A Deck for a device that has these values, or else null. */
  static of(values) {
    return DRAWN.every((name) => name in values) ? new Deck() : null;
  }

  errorCount = 0;
  verdict = make("p", { className: "verdict", role: "alert", hidden: true });
  drawing = make("div");
  wells = make("div", { className: "wells", tabIndex: 0, role: "region", ariaLabel: "The wells that hold liquid" });
  element = make("div", { className: "deck" }, this.verdict, this.drawing, this.wells);

  replaces(name) {
    return DRAWN.includes(name);
  }

  show(values) {
    const drawn = DRAWN.map((name) => values[name].value);
    const state = JSON.stringify(drawn);
    if (state === this.state) return;
    this.state = state;
    const [deck, volumes, contents, tips, pipettes, findings] = drawn;
    const [errors, warnings] = ["error", "warning"].map((severity) => findings.filter((each) => each.severity === severity));
    const latest = [...errors.slice(-LATEST_FINDINGS), ...warnings.slice(-LATEST_FINDINGS)];
    const earlier = findings.length - latest.length;
    const lines = [
      ...Object.entries(pipettes).map(([mount, pipette]) => line(`${mount} ${pipette.name}: ${load(pipette)}`)),
      ...latest.map(({ severity, kind, message }) => line(`${severity} ${kind}: ${message}`, severity)),
      ...(earlier > 0 ? [line(`${earlier} earlier findings are in the traffic`, "dim")] : []),
    ];
    this.errorCount = errors.length;
    const failing = new Set(errors.map((each) => each.well));
    tell(this.verdict, errors.length ? `Failed: ${errors.length} ${errors.length === 1 ? "error" : "errors"}` : null);
    this.drawing.replaceChildren(picture(deck, { volumes, contents, tips: new Set(tips), failing }), make("ul", {}, ...lines));
    this.wells.replaceChildren(table(volumes, contents));
  }
}

const line = (textContent, className = "") => make("li", { textContent, className });
const rounded = (volume) => `${Number(volume.toPrecision(6))} µL`;
/** Says what a pipette holds. */
function load({ tip, tips = [tip], volume_uL }) {
  if (!tip) return "no tip";
  const where = tips.length > 1 ? `each of ${tips.length} tips` : "the tip";
  return `${rounded(volume_uL)} in ${where} from ${tip}`;
}

function table(volumes, contents) {
  const row = (tag, ...cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const filled = Object.entries(volumes).filter(([, volume]) => volume);
  const rows = filled.slice(0, MOST_LISTED_WELLS).map(([well, volume]) => row("td", well, rounded(volume), mainParts(contents[well]).join(", ")));
  if (filled.length > rows.length) rows.push(row("td", `${filled.length - rows.length} more wells`));
  return make("table", {}, row("th", "Well", "Volume", "Mainly from"), ...rows);
}

function picture(deck, state) {
  // The deck's y runs to the back. Rows of slots are drawn apart, to make room for the names.
  const top = ({ slot, y, depth }) => -y - depth - Math.floor((slot - 1) / SLOTS_PER_ROW) * MARGIN_MM;
  const back = Math.min(0, ...deck.map(top)) - 1;
  const right = Math.max(0, ...deck.map(({ x, width }) => x + width)) + 2;
  const frame = { viewBox: `-1 ${back} ${right} ${MARGIN_MM - back}`, role: "img", "aria-label": "The deck" };
  const placed = (labware) => {
    const { name, slot, x, width, depth } = labware;
    const group = shape(
      "g",
      { transform: `translate(${x} ${top(labware)})` },
      shape("rect", { class: "labware", width, height: depth, rx: 2 }),
      shape("text", { x: width / 2, y: depth + 7.5 }, `${slot} · ${name}`),
    );
    for (const well of wells(labware, state)) group.append(well);
    return group;
  };
  return shape("svg", frame, ...deck.map(placed));
}

function* wells({ name, kind, width, depth, rows, columns, pitch, capacity_uL }, { volumes, contents, tips, failing }) {
  const [across, along] = pitch.map((each) => 0.8 * (kind === "reservoir" ? each : Math.min(...pitch)));
  const outline = rows.length * columns <= MOST_OUTLINED_WELLS;
  for (const [row, letters] of rows.entries()) {
    for (let column = 0; column < columns; column++) {
      const address = `${name}:${letters}${column + 1}`;
      const volume = volumes[address];
      if (!(volume || tips.has(address) || failing.has(address) || outline)) continue;
      const look = volume
        ? { class: "liquid", "fill-opacity": 0.15 + (0.85 * volume) / capacity_uL }
        : { class: tips.has(address) ? "tip" : "empty" };
      if (failing.has(address)) look.class += " failing";
      const place = {
        x: (width - across) / 2 + (column - (columns - 1) / 2) * pitch[0],
        y: (depth - along) / 2 + (row - (rows.length - 1) / 2) * pitch[1],
        width: across,
        height: along,
        rx: kind === "reservoir" ? 2 : across / 2,
      };
      yield shape("rect", { ...look, ...place }, shape("title", {}, describe(address, volume, contents[address])));
    }
  }
}

function describe(address, volume, parts) {
  return volume ? [`${address}: ${rounded(volume)}`, ...mainParts(parts)].join("\n") : address;
}

function mainParts(parts = {}) {
  const largest = Object.entries(parts).sort((one, other) => other[1] - one[1]).slice(0, 3);
  return largest.map(([origin, part]) => `${rounded(part)} of ${origin}`);
}
