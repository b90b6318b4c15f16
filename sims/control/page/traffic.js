// The live traffic. The bench filters its log and folds repeats into one row, and this file shows the rows.
// While "hold" is ticked, the rows on the page are filtered here instead, by much the same rule, because the
// bench's log may have dropped them.

import { request } from "./api.js";
import { attempt, make, tell, write } from "./dom.js";

const MARKS = { in: "←", out: "→" };
const TYPING_MS = 150;
const NEAR_END_PX = 30; // The list follows new rows while it is scrolled this close to its end.

const wording = ({ meaning, text }) => (meaning ? [meaning, make("span", { className: "dim" }, `  |  ${text}`)] : [text]);

export class Traffic {
  /** `ask` restarts the event stream with the current `query`. */
  constructor(panel, ask) {
    const named = (name) => panel.querySelector(`[name=${name}]`);
    [this.device, this.text, this.hold] = ["device", "text", "hold"].map(named);
    [this.list, this.gaps, this.error] = ["ol", ".gaps", ".error"].map((selector) => panel.querySelector(selector));
    this.ask = ask;
    this.rows = new Map(); // By device, and then by serial number.
    this.after = this.serial = 0;
    const filter = () => (this.hold.checked ? this.narrow() : ask());
    this.device.onchange = this.hold.onchange = filter;
    this.text.oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(filter, TYPING_MS);
    };
    named("clear").onclick = () => {
      this.after = this.serial;
      this.empty();
      ask();
    };
    document.addEventListener("copy", (event) => this.copy(event));
  }

  get query() {
    return new URLSearchParams({ after: this.after, device: this.device.value, text: this.text.value });
  }

  /** Starts over for another bench, whose serial numbers begin again. */
  restart(devices) {
    this.device.replaceChildren(new Option("All devices", ""), ...devices.map((name) => new Option(name, name)));
    this.after = 0;
    this.release();
  }

  release() {
    this.hold.checked = false;
    tell(this.error, null);
  }

  empty() {
    this.rows.clear();
    this.list.replaceChildren();
    tell(this.gaps, null);
  }

  /** If `afresh`, these are the first rows for a new query. */
  show({ rows, serial, share, reset, full, dropped }, afresh) {
    if (this.hold.checked) return;
    const { list } = this;
    const following = afresh || list.scrollHeight - list.scrollTop - list.clientHeight < NEAR_END_PX;
    if (afresh) this.empty();
    this.serial = serial;
    for (const device of reset) this.trim(device, 0);
    for (const row of rows) this.add(row);
    for (const device of this.rows.keys()) this.trim(device, share);
    const gaps = [];
    if (full.length) gaps.push(`Only the newest ${share} rows of ${full.join(", ")} are listed. The filter reaches older ones.`);
    if (dropped.length) gaps.push(`The log has let go of the oldest entries of ${dropped.join(", ")}.`);
    tell(this.gaps, gaps.join(" "));
    if (following) list.scrollTop = list.scrollHeight;
  }

  add(row) {
    const { serial, time, until, device, connection, kind, count } = row;
    if (!this.rows.has(device)) this.rows.set(device, new Map());
    const rows = this.rows.get(device);
    if (!rows.has(serial)) {
      const who = connection ? `${device}#${connection}` : device;
      const cells = Object.entries({ time: time.toFixed(3), who, mark: MARKS[kind] ?? kind, text: "", count: "" });
      const spans = cells.map(([className, cell]) => make("span", { className }, cell));
      spans[1].title = who;
      this.fill(spans[3], row);
      rows.set(serial, this.list.appendChild(make("li", { className: kind, row }, ...spans)));
    }
    if (count > 1) {
      write(rows.get(serial).lastChild, `×${count}`);
      rows.get(serial).lastChild.title = `The last was at ${until.toFixed(3)} s.`;
    }
  }

  /** Writes a row's meaning, followed by its data. A row that was cut short gets a button for the rest. */
  fill(cell, row) {
    const said = make("span", {}, ...wording(row));
    cell.replaceChildren(said);
    if (!row.cut) return;
    const button = make("button", { className: "quiet", ariaExpanded: false }, "Show all");
    button.onclick = () =>
      attempt(this.error, async () => {
        const opens = button.ariaExpanded === "false";
        const query = new URLSearchParams({ after: row.serial - 1, serial: row.serial, whole: 1 });
        const [shown] = opens ? await (await request("GET", `log?${query}`)).json() : [row];
        if (!shown) throw new Error("The log has let go of that message.");
        said.replaceChildren(...wording(shown));
        Object.assign(button, { ariaExpanded: opens, textContent: opens ? "Show less" : "Show all" });
      });
    cell.append(button);
  }

  trim(device, most) {
    const rows = this.rows.get(device) ?? new Map();
    for (const [serial, item] of rows) {
      if (rows.size <= most) return;
      item.remove();
      rows.delete(serial);
    }
  }

  narrow() {
    const words = this.text.value.toLowerCase().split(/\s+/);
    const exchanges = new Set();
    for (const item of this.list.children) {
      const { device, connection, kind, text, meaning = "", follows } = item.row;
      const who = `${device}#${connection}`;
      const line = `${who} ${kind} ${meaning} ${text}`.toLowerCase();
      const found = words.every((word) => line.includes(word));
      if (kind === "in" && connection) {
        if (found) exchanges.add(who);
        else exchanges.delete(who);
      }
      const answersMatch = exchanges.has(`${device}#${follows}`);
      const isChosen = this.device.value === "" || this.device.value === device;
      item.hidden = !(isChosen && (found || answersMatch));
    }
  }

  /** Copies each selected row as one line, where a browser would give each cell a line. Text within one cell is copied as usual. */
  copy(event) {
    const selection = getSelection();
    if (selection.isCollapsed || selection.anchorNode === selection.focusNode && selection.anchorNode.nodeType === Node.TEXT_NODE) return;
    if (!this.list.contains(selection.anchorNode) && !this.list.contains(selection.focusNode)) return;
    const chosen = [...this.list.children].filter((item) => !item.hidden && selection.containsNode(item, true));
    const line = (item) => [...item.children].map((cell) => cell.firstChild?.textContent).filter(Boolean).join("  ");
    event.clipboardData.setData("text/plain", chosen.map((item) => `${line(item)}\n`).join(""));
    event.preventDefault();
  }
}
