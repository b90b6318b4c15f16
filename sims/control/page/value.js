// One value of a device: its field, the mark of a signal or an override, its sources, and its plot.

import { attempt, make, stamp, tell, write } from "./dom.js";
import { Field } from "./field.js";
import { History } from "./plot.js";

const PLOTTED = ["number", "integer", "boolean"];

let lastEdit; // Resolves once the bench has answered the latest edit of a text field.

export class Value {
  /**
   * `put` sends the body of a request, and `go` goes to a DEVICE.VALUE.
   * Unless `alwaysPlotted`, the plot appears once the value keeps changing.
   */
  constructor(name, facts, put, go, alwaysPlotted) {
    const row = (this.element = stamp("value"));
    Object.assign(this, { name, put, go });
    this.sources = row.appendChild(make("div", { className: "sources dim", hidden: true }));
    this.error = make("p", { className: "error", role: "alert" });
    row.querySelector(".name").append(...name.split(/(?<=[_.])/).flatMap((part) => [part, make("wbr")]));
    row.querySelector(".unit").textContent = facts.unit ?? "";
    const control = (this.control = Object.assign(controlFor(facts), { name }));
    row.querySelector("label").append(control);
    if (control.type === "text") this.field = new Field(control, (text) => (lastEdit = this.edit(text)));
    else control.onchange = () => this.choose(facts.choices ? facts.choices[control.selectedIndex] : control.checked);
    this.held = row.querySelector(".held");
    this.held.onclick = () => this.attempt(() => put({ value: null }));
    if (PLOTTED.includes(facts.type)) {
      this.history = new History(alwaysPlotted);
      row.append(this.history.element);
    }
  }

  /**
   * Runs an action, and shows any refusal on this value's row, where actions on other rows do not clear it.
   */
  async attempt(action) {
    const taken = await attempt(this.error, action);
    if (taken) this.error.remove();
    else this.sources.after(this.error);
    return taken;
  }

  async edit(typed) {
    const taken = await this.attempt(() => this.put({ typed }));
    this.element.classList.toggle("refused", !taken);
    return taken;
  }

  /**
   * Sets a checkbox's or a menu's value. If an edit on this card has been refused, the first such change is
   * not sent, so that an output is not switched on with an old setting. Switching something off is always
   * sent.
   */
  async choose(value) {
    await lastEdit;
    const refused = value === false ? [] : [...this.element.parentElement.querySelectorAll(".refused")];
    for (const row of refused) row.classList.remove("refused");
    const names = refused.map((row) => row.querySelector(".name").textContent).join(" and ");
    const taken = await this.attempt(() => {
      if (names) throw new Error(`Not changed, because the edit of ${names} was refused. Try again to go on without it.`);
      return this.put({ value });
    });
    // Show the bench's value again, since the model may have undone the change at once.
    setTimeout(() => this.show(this.facts), taken ? 250 : 0);
  }

  show(facts) {
    const { value, type, choices, signal, overridden, read_only, fed_by = [] } = (this.facts = facts);
    this.element.classList.toggle("overridden", Boolean(overridden));
    this.element.classList.toggle("driven", Boolean(signal));
    tell(this.held, signal ? `${signal.signal ?? "noise"} ×` : overridden ? "overridden ×" : null);
    this.held.title = `${signal ? JSON.stringify(signal) : `Held at ${value}`}. Click to give it back to the model.`;
    this.held.disabled = Boolean(read_only);
    this.showSources([...new Set(fed_by)]);
    const text = facts.failure ? "failed" : spelt(value);
    if (this.field) this.field.show(text);
    else if (!type || read_only) write(this.control, text);
    else if (choices) this.showChoice(choices, choices.indexOf(value), text);
    else Object.assign(this.control, { checked: value, indeterminate: Boolean(facts.failure) });
  }

  showSources(places) {
    if (String(places) === String(this.places)) return;
    this.places = places;
    const link = (place) => make("button", { className: "quiet", title: `Go to ${place}`, onclick: () => this.go(place) }, place);
    this.sources.replaceChildren("from", ...places.map(link));
    this.sources.hidden = !places.length;
  }

  /** A level that is none of the choices gets an entry of its own, which cannot be chosen. */
  showChoice(choices, index, text) {
    this.control.length = choices.length;
    if (index < 0) this.control.append(make("option", { disabled: true }, text || '""'));
    this.control.selectedIndex = index < 0 ? choices.length : index;
  }

  sample(now, jumped) {
    this.history?.add(now, this.facts.failure ? NaN : Number(this.facts.value), jumped);
  }

  forget() {
    this.error.remove();
    this.element.classList.remove("refused");
    this.history?.clear();
  }
}

/** Fifteen digits hold any number that a user is likely to type, and drop the error of binary fractions. */
function spelt(value) {
  if (typeof value === "object") return JSON.stringify(value);
  return String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(15)) : value);
}

function controlFor({ type, read_only, choices, minimum, maximum }) {
  if (!type || read_only) return make("output", { ariaLive: "off" });
  if (choices) return make("select", {}, ...choices.map((choice) => new Option(String(choice) || '""', choice)));
  if (type === "boolean") return make("input", { type: "checkbox" });
  const range = minimum === undefined || maximum === undefined ? "" : `${minimum} to ${maximum}. `;
  return make("input", { title: `${range}Enter sets it, and Escape drops the edit.`, spellcheck: false, autocapitalize: "off" });
}
