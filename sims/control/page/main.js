// Polls the bench, and holds the clock's controls.

import { attempt, call, parse } from "./api.js";
import { Device } from "./device.js";
import { Traffic } from "./traffic.js";

const POLL_MS = 100;
const RETRY_MS = 1000;

const $ = (id) => document.getElementById(id);
const traffic = new Traffic($("traffic"));
let devices = new Map();
let state = null;

function meet(status) {
  devices = new Map(Object.entries(status.devices).map(([name, facts]) => [name, new Device(name, facts)]));
  $("devices").replaceChildren(...[...devices.values()].map((device) => device.element));
  traffic.restart([...devices.keys()]);
  $("alert").hidden = true;
}

function showClock({ clock, speed, now, seed, utc, overloaded }) {
  $("now").value = `${now.toFixed(3)} s`;
  $("pause").textContent = clock === "real" ? "Pause" : "Run";
  if (document.activeElement !== $("speed")) $("speed").value = speed;
  for (const control of $("advance").elements) control.disabled = clock === "real";
  $("facts").textContent = `${overloaded ? "cannot keep up · " : ""}${utc.slice(0, 19)}Z · seed ${seed}`;
}

async function poll() {
  try {
    if (!document.hidden) {
      const status = await call("GET", "status");
      if (status.id !== state?.id) meet(status);
      state = status;
      showClock(status);
      for (const [name, device] of devices) device.show(status.devices[name], status.now);
      await traffic.fetch();
    }
  } catch {
    state = null;
    $("alert").textContent = "The bench does not answer. This page will reconnect when it does.";
    $("alert").hidden = false;
  }
  document.body.classList.toggle("offline", !state);
  setTimeout(poll, state ? POLL_MS : RETRY_MS);
}

const command = (...request) => attempt($("alert"), () => call(...request));

$("pause").onclick = () => command("PUT", "clock", { clock: state?.clock === "real" ? "stepped" : "real" });
$("speed").onchange = () => command("PUT", "clock", { clock: state?.clock, speed: parse($("speed").value) });
$("reset").onclick = () => command("POST", "reset");
$("advance").onsubmit = (event) => {
  event.preventDefault();
  command("POST", "advance", { seconds: parse($("advance").seconds.value) });
};
poll();
