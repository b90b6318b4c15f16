// A text field that shows the bench's value. During an edit it is marked, and keeps what has been typed.
// Enter or leaving the field sends the edit, and Escape drops it.

const SETTLE_MS = 250; // Within this time after an edit, the bench has pushed the resulting value.
const WIDEST = 22; // In characters. The longest number fits.

export class Field {
  /** `send` takes the text, and resolves to whether the bench took it. */
  constructor(input, send) {
    this.input = input;
    this.send = send;
    this.actual = "";
    this.sending = 0;
    input.oninput = () => (this.editing = true);
    input.onblur = () => {
      // A field stays the active element when the user only switches to another window.
      if (document.activeElement !== input) this.commit();
    };
    input.onkeydown = (event) => {
      if (event.key === "Enter") this.commit();
      if (event.key === "Escape" && this.editing) {
        event.stopPropagation();
        this.editing = false;
        this.render();
      }
    };
  }

  get editing() {
    return this.input.classList.contains("editing");
  }

  set editing(now) {
    this.input.classList.toggle("editing", now);
  }

  show(text) {
    this.actual = text;
    this.render();
  }

  async commit() {
    if (!this.editing) return true;
    this.editing = false;
    this.sending++;
    const taken = await this.send(this.input.value);
    this.sending--;
    setTimeout(() => this.render(), taken ? SETTLE_MS : 0);
    return taken;
  }

  render() {
    const { input } = this;
    if (this.editing || this.sending || input.value === this.actual) return;
    const selected = document.activeElement === input && input.selectionEnd > input.selectionStart;
    input.value = this.actual;
    // The field grows so that no digit is hidden. It never shrinks, or a changing number would shake its row.
    this.width = Math.min(WIDEST, Math.max(this.width ?? 0, this.actual.length));
    input.style.minWidth = `calc(${this.width}ch + 20px)`;
    if (selected) input.select();
  }
}
