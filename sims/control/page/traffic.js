// The live traffic. A message that a device only repeats, as CAN sensors do, takes one row with a count.

import { call, make } from "./api.js";

const MOST_ROWS = 500;
const MARKS = { in: "←", out: "→" };

export class Traffic {
  constructor(panel) {
    this.list = panel.querySelector("ol");
    [this.device, this.text, this.hold] = ["device", "text", "hold"].map((name) => panel.querySelector(`[name=${name}]`));
    this.device.onchange = this.text.oninput = () => this.clear(0);
    panel.querySelector("[name=clear]").onclick = () => this.clear(this.after);
  }

  restart(devices) {
    this.device.replaceChildren(new Option("All devices", ""), ...devices.map((name) => new Option(name, name)));
    this.clear(0);
  }

  clear(after) {
    this.after = after;
    this.latest = new Map();
    this.list.replaceChildren();
  }

  async fetch() {
    const { latest, list } = this;
    if (this.hold.checked) return;
    const query = new URLSearchParams({ after: this.after, last: 4 * MOST_ROWS });
    if (this.device.value) query.set("device", this.device.value);
    const entries = await call("GET", `log?${query}`);
    if (latest !== this.latest) return; // The filter has changed meanwhile.
    const following = list.scrollHeight - list.scrollTop - list.clientHeight < 30;
    const wanted = this.text.value.toLowerCase();
    for (const entry of entries) {
      this.after = entry.serial;
      if (`${entry.kind} ${entry.text}`.toLowerCase().includes(wanted)) this.add(entry);
    }
    while (list.childElementCount > MOST_ROWS) list.firstChild.remove();
    if (following) list.scrollTop = list.scrollHeight;
  }

  add({ time, device, connection, kind, text }) {
    const key = JSON.stringify([connection, kind, text]);
    const last = this.latest.get(device);
    if (last?.key === key && last.row.isConnected) {
      last.row.lastChild.textContent = `×${++last.count}`;
      return;
    }
    const cells = [time.toFixed(3), connection ? `${device}#${connection}` : device, MARKS[kind] ?? kind, text, ""];
    const row = make("li", { className: kind }, ...cells.map((cell) => make("span", {}, cell)));
    this.latest.set(device, { key, row: this.list.appendChild(row), count: 1 });
  }
}
