// One device's card: its address, values and faults, and the tools that act on it.

import { call } from "./api.js";
import { Deck } from "./deck.js";
import { attempt, copy, make, stamp, tell } from "./dom.js";
import { Faults } from "./faults.js";
import { KeysForm } from "./keys.js";
import { Trace } from "./plot.js";
import { Value } from "./value.js";

const FEW_VALUES = 4; // On a card with more values, a plot for each would bury the ones that move.
const UNFOLDED_VALUES = 8; // If a model names no main values, this many count as such.
// A card with more values driven by signals than this is crowded. Driven values that are not main ones then
// fold away too, and are sampled less often.
const MANY_SIGNALS = 24;
const CROWDED_SAMPLE_MS = 1000;
const REPLY_BYTES = 300; // The bench gives this much of a reply as text.

export class Device {
  constructor(name, facts, go) {
    const card = (this.element = stamp("device"));
    const isPlant = (this.isPlant = facts.url === "none:");
    this.name = name;
    this.route = `devices/${encodeURIComponent(name)}`;
    this.error = card.querySelector(".error");
    this.ownWords = [name, facts.model, facts.url, ...(facts.known_as ?? [])].join(" ").toLowerCase();
    this.words = [this.ownWords, ...Object.keys(facts.values).map((key) => `${name}.${key}`)].join(" ").toLowerCase();
    card.ariaLabel = card.dataset.device = card.querySelector("h2").textContent = name;
    card.querySelector(".model").textContent = facts.model;
    card.querySelector(".address").textContent = isPlant ? "No link" : facts.url;
    card.querySelector(".reset").onclick = () => this.act("POST", "reset");

    this.deck = Deck.of(facts.values);
    this.pictures = [this.deck, Trace.of(facts.values)].filter(Boolean);
    card.querySelector(".values").before(...this.pictures.map((picture) => picture.element));
    const keys = [...new Set([...facts.main_values, ...Object.keys(facts.values)])];
    const listed = keys.filter((key) => !this.pictures.some((picture) => picture.replaces(key))).map((key) => [key, facts.values[key]]);
    this.values = listed.map(([key, value]) => new Value(key, value, (body) => this.put(key, body), go, listed.length <= FEW_VALUES));
    card.querySelector(".values").append(...this.values.map((value) => value.element));
    this.offerFolding(card.querySelector(".fold"), listed.filter(([key]) => facts.main_values.includes(key)).length);
    this.faults = new Faults(card.querySelector(".faults"), (id) => this.act("DELETE", `faults/${id}`));

    this.offerFaults(card.querySelector(".arm"));
    this.offerSignals(card.querySelector(".drive"), listed.filter(([, value]) => value.type && !value.read_only).map(([key]) => key));
    this.offerSending(card.querySelector(".send"), "python_can" in facts);
    this.offerAddresses(card.querySelector(".addresses"));
    for (const tool of card.querySelectorAll(".arm, .send, .addresses")) tool.closest("details").hidden = isPlant;
  }

  act(method, path, body) {
    return attempt(this.error, () => call(method, `${this.route}/${path}`, body));
  }

  put(name, body) {
    return call("PUT", `${this.route}/values/${encodeURIComponent(name)}`, body);
  }

  /** Fetches what a tool needs when it is first opened. */
  onOpening(tool, path, use) {
    const details = tool.closest("details");
    details.ontoggle = () => {
      if (!details.open) return;
      attempt(this.error, async () => {
        use(await call("GET", path));
        details.ontoggle = null;
      });
    };
  }

  /**
   * Folds away all but the main values, which come first. The others get the class "spare". A spare value
   * still shows if it is overridden or searched for, or if it is driven and the card is not crowded.
   */
  offerFolding(button, mainCount) {
    const kept = mainCount || UNFOLDED_VALUES;
    const spare = this.values.length > kept + 2 ? this.values.slice(kept) : [];
    for (const value of spare) value.element.classList.add("spare");
    button.onclick = () => {
      const folded = this.element.classList.toggle("folded");
      button.ariaExpanded = !folded;
      const caption = folded ? `Show all ${this.values.length} values` : "Show fewer values";
      tell(button, spare.length ? caption : null);
    };
    button.onclick();
  }

  /** Shows the card only if it has all these words, and marks each value whose name has any of them. */
  search(words) {
    this.element.hidden = !words.every((word) => this.words.includes(word));
    const found = [];
    for (const { name, element } of this.values) {
      const place = `${this.name}.${name}`;
      const isFound = words.some((word) => (word.includes(".") ? place : name).toLowerCase().includes(word));
      if (element.classList.toggle("found", isFound)) found.push(place);
    }
    const namesTheCard = words.every((word) => this.ownWords.includes(word));
    if (this.element.hidden) this.matches = [];
    else this.matches = namesTheCard ? [this.name, ...found] : [...found, this.name]; // The best comes first.
  }

  /** Goes to the value with this name, even if it is folded away, or else to the card. */
  focus(name) {
    const row = this.values.find((value) => value.name === name)?.element;
    if (!row) return this.element.focus();
    const control = row.querySelector("input, select") ?? Object.assign(row, { tabIndex: -1 });
    row.classList.add("found");
    control.focus();
    control.select?.();
    row.scrollIntoView({ block: "center" });
  }

  /** What feeds this device: each wire's two ends, as DEVICE.VALUE, and its kind of signal. */
  get wires() {
    const into = (key, sources, kind) => sources.map((from) => ({ from, to: `${this.name}.${key}`, kind }));
    return [
      ...Object.entries(this.facts.values).flatMap(([key, { fed_by, signal }]) => (fed_by ? into(key, fed_by, signal.signal) : [])),
      ...Object.entries(this.facts.options_fed_by).flatMap(([option, sources]) => into(option, sources, "formula")),
    ];
  }

  offerFaults(element) {
    const form = new KeysForm(element, (kind, typed) => this.act("POST", "faults", { kind, typed }));
    this.onOpening(element, `${this.route}/fault-kinds`, (kinds) => form.offer(kinds));
  }

  offerSignals(element, names) {
    element.closest("details").hidden = !names.length;
    element.driven.append(...names.map((name) => new Option(name, name)));
    const drive = (signal, keys) => this.put(element.driven.value, { typed: { signal, ...keys } });
    const form = new KeysForm(element, (signal, keys) => attempt(this.error, () => drive(signal, keys)));
    this.onOpening(element, "signal-kinds", (kinds) => form.offer(kinds, "sine"));
  }

  offerSending(form, isCan) {
    this.reply = form.querySelector("output");
    form.message.placeholder = isCan ? "A frame, such as 1A2#04D2" : "Text, or hexadecimal such as 01 03 00";
    form.querySelector("button").onclick = (event) => event.detail < 2; // A double click counts once.
    // An Enter that is held down counts once.
    form.onkeydown = (event) => !(event.repeat && event.key === "Enter");
    form.onsubmit = (event) => {
      event.preventDefault();
      tell(this.reply, null);
      form.message.select();
      attempt(this.error, async () => {
        const { text, meaning, size, done } = await call("POST", `${this.route}/send`, { text: form.message.value });
        const reply = (meaning ? `${meaning}  |  ` : "") + (size > REPLY_BYTES ? `${text}... (${size} bytes)` : text);
        if (text) tell(this.reply, done ? `→ ${reply}` : `So far → ${reply} … The device has not finished. The rest shows in the traffic.`);
        else if (isCan) tell(this.reply, "Sent.");
        else if (done) tell(this.reply, "Sent, with no reply.");
        else tell(this.reply, "No reply yet. A later one shows in the traffic.");
      });
    };
  }

  offerAddresses(list) {
    const row = ({ label, text }) => {
      const button = make("button", { className: "quiet", ariaLabel: `Copy: ${label}` }, "Copy");
      button.onclick = () => (button.textContent = copy(text) ? "Copied" : "Failed");
      button.onblur = () => (button.textContent = "Copy");
      return make("li", {}, make("span", { className: "dim" }, label), make("code", {}, text), button);
    };
    this.onOpening(list, `${this.route}/addresses`, (forms) => list.replaceChildren(...forms.map(row)));
  }

  /** `changes` are the fields and values that the bench has pushed. */
  show(changes) {
    this.facts = { ...this.facts, ...changes, values: { ...this.facts?.values, ...changes.values } };
    for (const value of this.values) if (Object.hasOwn(changes.values, value.name)) value.show(changes.values[value.name]);
    for (const picture of this.pictures) picture.show(this.facts.values);
    this.isCrowded = this.values.filter(({ name }) => this.facts.values[name].signal).length > MANY_SIGNALS;
    this.element.classList.toggle("crowded", this.isCrowded);
    this.faults.show(this.facts.faults);
    tell(this.element.querySelector(".failure"), this.facts.failure);
  }

  sample(now, jumped) {
    const isResting = !jumped && this.isCrowded && performance.now() < this.nextSample;
    if (!isResting) this.nextSample = performance.now() + CROWDED_SAMPLE_MS;
    for (const value of this.values) if (!isResting || !value.element.matches(".spare:not(.found)")) value.sample(now, jumped);
  }

  /** Clears the card's error, reply and plots, which a reset has made out of date. */
  forget() {
    tell(this.error, null);
    tell(this.reply, null);
    for (const value of this.values) value.forget();
  }
}
