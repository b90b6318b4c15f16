// One device's card: its address, its values and its faults.

import { attempt, call, make, parse, stamp } from "./api.js";
import { Deck } from "./deck.js";
import { Faults } from "./faults.js";
import { Plot } from "./plot.js";

export class Device {
  constructor(name, facts) {
    const card = (this.element = stamp("device"));
    const route = `devices/${encodeURIComponent(name)}`;
    const act = (method, path, body) =>
      attempt(card.querySelector(".error"), () => call(method, `${route}/${path}`, body));
    card.dataset.device = card.querySelector("h2").textContent = name;
    card.querySelector(".model").textContent = facts.model;
    card.querySelector(".address").textContent = facts.url;
    card.querySelector(".reset").onclick = () => act("POST", "reset");
    this.deck = Deck.of(facts.values);
    if (this.deck) card.querySelector(".values").before(this.deck.element);
    this.values = Object.entries(facts.values).filter(([key]) => !this.deck?.replaces(key)).map(
      ([key, value]) => new Value(key, value, (to) => act("PUT", `values/${encodeURIComponent(key)}`, { value: to })),
    );
    card.querySelector(".values").append(...this.values.map((value) => value.element));
    this.faults = new Faults(card, () => call("GET", `${route}/fault-kinds`), act);
  }

  show(facts, now) {
    for (const value of this.values) value.show(facts.values[value.name], now);
    this.deck?.show(facts.values);
    this.faults.show(facts.faults);
    const failure = this.element.querySelector(".failure");
    failure.hidden = !facts.failure;
    if (failure.textContent !== (facts.failure ?? "")) failure.textContent = facts.failure;
  }
}

class Value {
  constructor(name, facts, set) {
    const row = (this.element = stamp("value"));
    this.name = row.querySelector(".name").textContent = name;
    row.querySelector(".unit").textContent = facts.unit ?? "";
    this.field = Object.assign(fieldFor(facts), { name });
    row.querySelector("label").append(this.field);
    this.field.oninput = () => (this.editing = true);
    this.field.onblur = () => (this.editing = false);
    this.field.onchange = async () => {
      await set(entered(this.field, facts));
      this.editing = false;
    };
    this.signal = row.querySelector(".signal");
    this.signal.onclick = () => set(null);
    if (["number", "integer", "boolean"].includes(facts.type)) this.plot = new Plot(row, facts.type !== "number");
    else row.querySelector(".plot").remove();
  }

  show({ value, type, signal }, now) {
    this.plot?.add(now, Number(value));
    this.signal.hidden = !signal;
    this.signal.textContent = `${signal?.signal ?? "noise"} ×`;
    this.signal.title = `${JSON.stringify(signal)}. Click to stop it.`;
    const typing = document.activeElement === this.field && (signal || this.shown === value);
    if (this.editing || (typing && this.field.type === "text")) return;
    this.shown = value;
    if (type === "boolean") this.field.checked = value;
    else if (type === "number") this.field.value = Number(Number(value).toPrecision(7));
    else this.field.value = type ? value : JSON.stringify(value);
  }
}

function fieldFor({ type, choices, minimum, maximum }) {
  if (!type) return make("output");
  if (choices) return make("select", {}, ...choices.map((choice) => new Option(choice, choice)));
  if (type === "boolean") return make("input", { type: "checkbox" });
  const range = minimum === undefined || maximum === undefined ? "A value" : `${minimum} to ${maximum}`;
  return make("input", { title: `${range}, or a signal: {"signal": "sine", "amplitude": 1, "period_s": 2}` });
}

function entered(field, { type }) {
  if (type === "boolean") return field.checked;
  return type === "string" ? field.value : parse(field.value);
}
