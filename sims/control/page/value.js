// One value of a device: its field, the mark of a signal or an override, and its plot.

import { make, stamp, tell, write } from "./dom.js";
import { Field } from "./field.js";
import { History } from "./plot.js";

const PLOTTED = ["number", "integer", "boolean"];

export class Value {
  /** `put` takes the body of a request. Unless `alwaysPlotted`, the plot appears once the value keeps changing. */
  constructor(name, facts, put, alwaysPlotted) {
    const row = (this.element = stamp("value"));
    this.name = name;
    row.querySelector(".name").append(...name.split(/(?<=[_.])/).flatMap((part) => [part, make("wbr")]));
    row.querySelector(".unit").textContent = facts.unit ?? "";
    const control = (this.control = Object.assign(controlFor(facts), { name }));
    row.querySelector("label").append(control);
    if (control.type === "text") {
      this.field = new Field(control, (text) => put({ typed: text }));
    } else {
      control.onchange = async () => {
        const value = facts.choices ? facts.choices[control.selectedIndex] : control.checked;
        const taken = await put({ value });
        setTimeout(() => this.show(this.facts), taken ? 250 : 0); // The model may have undone it at once.
      };
    }
    this.held = row.querySelector(".held");
    this.held.onclick = () => put({ value: null });
    if (PLOTTED.includes(facts.type)) {
      this.history = new History(facts.type !== "number", alwaysPlotted);
      row.append(this.history.element);
    }
  }

  show(facts) {
    const { value, type, choices, signal, overridden } = (this.facts = facts);
    this.element.classList.toggle("overridden", Boolean(overridden));
    this.element.classList.toggle("driven", Boolean(signal));
    tell(this.held, signal ? `${signal.signal ?? "noise"} ×` : overridden ? "overridden ×" : null);
    this.held.title = `${signal ? JSON.stringify(signal) : `Held at ${value}`}. Click to give it back to the model.`;
    if (this.field) this.field.show(facts.failure ? "failed" : spelt(value, type));
    else if (choices) this.control.selectedIndex = choices.indexOf(value);
    else if (type && !facts.read_only) this.control.checked = value;
    else write(this.control, JSON.stringify(value));
  }

  sample(now) {
    if (!this.facts.failure) this.history?.add(now, Number(this.facts.value));
  }
}

/** Large numbers keep their whole part, so that 1000000001 Hz does not pass for 1 GHz. */
function spelt(value, type) {
  if (type !== "number" || typeof value !== "number") return String(value);
  const size = Math.abs(value);
  return String(size >= 1e7 && size < 1e15 ? Math.round(value) : Number(value.toPrecision(7)));
}

function controlFor({ type, read_only, choices, minimum, maximum }) {
  if (!type || read_only) return make("output", { ariaLive: "off" });
  if (choices) return make("select", {}, ...choices.map((choice) => new Option(choice, choice)));
  if (type === "boolean") return make("input", { type: "checkbox" });
  const range = minimum === undefined || maximum === undefined ? "" : `${minimum} to ${maximum}. `;
  return make("input", { title: `${range}Enter sets it, and Escape drops the edit.`, spellcheck: false, autocapitalize: "off" });
}
