// The form for a fault or a signal. The bench says which kinds and keys there are, and reads what is typed.

import { make } from "./dom.js";

// The keys that every fault has.
const COMMON_FAULT_KEYS = ["on", "match", "times", "after", "probability", "start_s", "duration_s", "direction"];
const HINTS = { steps: "[[0, 1], [2, 5]]", samples: "[1, 2, 3]", source: "device.value", can_id: "0x1A3" };

export class KeysForm {
  /** `submit` takes the kind, and the text of each key that has been filled in. */
  constructor(form, submit) {
    this.form = form;
    form.kind.onchange = () => this.showKeys();
    form.querySelector("button").onclick = (event) => event.detail < 2; // A double click counts once.
    // An Enter that is held down counts once.
    form.onkeydown = (event) => !(event.repeat && event.key === "Enter");
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (this.busy || !this.kinds) return;
      const filled = [...form.querySelectorAll(".keys [name]")].filter((field) => field.value !== "");
      this.busy = true;
      await submit(form.kind.value, Object.fromEntries(filled.map((field) => [field.name, field.value])));
      this.busy = false;
    };
  }

  offer(kinds, first) {
    this.kinds = kinds;
    this.form.kind.replaceChildren(...Object.keys(kinds).map((kind) => new Option(kind, kind, false, kind === first)));
    this.showKeys();
  }

  showKeys() {
    const { summary, keys } = this.kinds[this.form.kind.value];
    const order = "on" in keys ? COMMON_FAULT_KEYS : ["noise"]; // The keys that all kinds share come last.
    const names = Object.keys(keys).sort((a, b) => order.indexOf(a) - order.indexOf(b));
    this.form.querySelector(".summary").textContent = summary.replaceAll("`", "");
    this.form.querySelector(".keys").replaceChildren(
      ...names.map((name) => {
        const { type, choices = type === "boolean" && ["false", "true"], default: usual } = keys[name];
        const option = (choice) => new Option(choice, choice === String(usual) ? "" : choice, false, choice === String(usual));
        const field = choices
          ? make("select", { name }, ...(usual == null ? [new Option("", "")] : []), ...choices.map(String).map(option))
          : make("input", { name, placeholder: usual ?? HINTS[name] ?? "", spellcheck: false, autocapitalize: "off" });
        return make("label", {}, name, field);
      }),
    );
  }
}
