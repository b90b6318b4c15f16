// A device's armed faults, and the form that arms one. The bench says which kinds and keys there are.

import { make, parse } from "./api.js";

const AIM = ["on", "match", "times", "after", "probability", "start_s", "duration_s", "direction"];
const ESCAPES = { n: "\n", r: "\r", t: "\t", "\\": "\\" };

export class Faults {
  constructor(card, fetchKinds, act) {
    this.list = card.querySelector(".faults");
    this.form = card.querySelector(".arm");
    this.act = act;
    this.rows = new Map();
    card.querySelector("details").ontoggle = async () => {
      if (this.kinds) return;
      this.kinds = await fetchKinds();
      this.form.kind.append(...Object.keys(this.kinds).map((kind) => new Option(kind, kind)));
      this.showKeys();
    };
    this.form.kind.onchange = () => this.showKeys();
    this.form.onsubmit = (event) => {
      event.preventDefault();
      act("POST", "faults", this.table());
    };
  }

  showKeys() {
    const { summary, keys } = this.kinds[this.form.kind.value];
    const names = Object.keys(keys).sort((a, b) => AIM.indexOf(a) - AIM.indexOf(b));
    this.form.querySelector(".summary").textContent = summary;
    this.form.querySelector(".keys").replaceChildren(
      ...names.map((name) => {
        const choices = keys[name].choices ?? (keys[name].type === "boolean" && ["false", "true"]);
        const field = choices
          ? make("select", { name }, ...choices.map((choice, index) => new Option(choice, index ? choice : "")))
          : make("input", { name, placeholder: keys[name].default ?? "" });
        return make("label", {}, name, field);
      }),
    );
  }

  table() {
    const { keys } = this.kinds[this.form.kind.value];
    const given = [...new FormData(this.form)].filter(([, text]) => text !== "");
    return Object.fromEntries(
      given.map(([key, text]) => {
        if (key === "data" || key === "on") return [key, text.replace(/\\([nrt\\])/g, (_, c) => ESCAPES[c])];
        return [key, key === "kind" || keys[key].type === "string" ? text : parse(text)];
      }),
    );
  }

  // Rows are kept from one poll to the next, or a click could land on one that has just been replaced.
  show(faults) {
    for (const [id, row] of this.rows) {
      if (!faults.some((fault) => fault.id === id)) {
        row.remove();
        this.rows.delete(id);
      }
    }
    for (const { id, kind, hits, spent, ...settings } of faults) {
      if (!this.rows.has(id)) {
        const clear = make("button", { className: "quiet", onclick: () => this.act("DELETE", `faults/${id}`) }, "Clear");
        this.rows.set(id, this.list.appendChild(make("li", {}, make("span"), clear)));
      }
      const keys = Object.entries(settings).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
      this.rows.get(id).className = spent ? "spent" : "";
      this.rows.get(id).firstChild.textContent = `${[kind, ...keys].join(" ")} · ${hits} hit${hits === 1 ? "" : "s"}`;
    }
  }
}
