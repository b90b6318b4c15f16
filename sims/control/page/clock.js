// The simulated time, and the controls that move it.

import { call } from "./api.js";
import { write } from "./dom.js";
import { Field } from "./field.js";

const LONGEST_REST_MS = 2000; // While the clock runs, the bench sends news more often than this.

const $ = (id) => document.getElementById(id);

/** Reads a typed number. Other text is passed on as it is, so that the bench's refusal can quote it. */
const number = (text) => (text.trim() && Number.isFinite(Number(text)) ? Number(text) : text);

export class Clock {
  /** `command` runs an action, and returns whether it went well. */
  constructor(command) {
    this.advances = new Set(); // The AbortController of each advance that is under way.
    this.speed = new Field($("speed"), (text) => command(() => call("PUT", "clock", { speed: number(text) })));
    // The focus stays in the speed field, so that a half-typed speed is sent by the click and not by a blur.
    $("pause").onmousedown = (event) => event.preventDefault();
    $("pause").onclick = async () => {
      if (this.advances.size) return this.advances.forEach((advance) => advance.abort());
      const clock = this.status.clock === "real" ? "stepped" : "real";
      if ((await this.speed.commit()) || clock === "stepped") command(() => call("PUT", "clock", { clock }));
    };
    $("advance").onsubmit = (event) => {
      event.preventDefault();
      command(() => this.advance(number($("advance").seconds.value)));
    };
  }

  /**
   * Advances the clock. Aborting the request stops the advance, since the bench notices that its caller has
   * left.
   */
  async advance(seconds) {
    const advance = new AbortController();
    this.advances.add(advance);
    this.labelPause();
    try {
      await call("POST", "advance", { seconds }, advance.signal);
    } catch (error) {
      if (!advance.signal.aborted) throw error;
    } finally {
      this.advances.delete(advance);
      this.labelPause();
    }
  }

  labelPause() {
    write($("pause"), this.status?.clock === "real" || this.advances.size ? "Pause" : "Run");
  }

  show(changes) {
    const wasRunning = this.status?.clock === "real" && performance.now() - this.shownAt < LONGEST_REST_MS;
    const { clock, speed, now, seed, utc, overloaded } = (this.status = { ...this.status, ...changes });
    this.shownAt = performance.now();
    // `jumped` is true unless the clock has run steadily since the last event. Plots then leave a gap.
    this.jumped = !(wasRunning && clock === "real");
    write($("now"), `${now.toFixed(3)} s`);
    this.labelPause();
    write($("facts"), `${overloaded ? "cannot keep up · " : ""}${utc.slice(0, 19)}Z · seed ${seed}`);
    this.speed.show(String(speed));
    for (const control of $("advance").elements) control.disabled = clock === "real";
  }
}
