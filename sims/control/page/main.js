// Listens to the bench, hands what it pushes to the parts of the page, and says when it does not answer.

import { call, events, setReachable, setToken } from "./api.js";
import { Clock } from "./clock.js";
import { Device } from "./device.js";
import { attempt, tell } from "./dom.js";
import { save } from "./saving.js";
import { searching } from "./search.js";
import { Traffic } from "./traffic.js";
import { showVerdict } from "./verdict.js";
import { Wiring } from "./wiring.js";

const SILENCE_MS = 3000; // The bench sends something every second.
const RETRY_MS = 1000;

const $ = (id) => document.getElementById(id);
const command = (action) => attempt($("error"), action);
const clock = new Clock(command);
const traffic = new Traffic($("traffic"), listen);
const search = searching(() => devices);
const wiring = new Wiring($("wiring"), search.go);
let devices = new Map();
let benchId, stream, silence, retry;

function setOnline(online) {
  setReachable(online);
  document.body.classList.toggle("offline", !online);
  tell($("alert"), online ? null : "The bench does not answer, so this page is out of date. It will reconnect by itself.");
}

function awaitNews() {
  clearTimeout(silence);
  silence = setTimeout(setOnline, SILENCE_MS, false);
}

/** Builds the page for a bench that it has not seen before. */
function meet(status) {
  benchId = status.id;
  devices = new Map(Object.entries(status.devices).map(([name, facts]) => [name, new Device(name, facts, search.go)]));
  $("devices").replaceChildren(...[...devices.values()].map((device) => device.element));
  traffic.restart([...devices.keys()]);
  tell($("error"), null);
  search.apply();
}

function show({ status, traffic: news }, afresh) {
  for (const name of news?.reset ?? []) devices.get(name).forget();
  if (status) clock.show(status);
  for (const [name, changes] of Object.entries(status?.devices ?? {})) devices.get(name).show(changes);
  if (status?.devices) wiring.show(devices);
  if (status?.verdict || status?.devices) showVerdict($("verdict"), clock.status.verdict, devices);
  for (const device of devices.values()) device.sample(clock.status.now, afresh || clock.jumped);
  if (news) traffic.show(news, afresh);
}

/** Starts the event stream again. A hidden page opens no stream, since a browser allows only a few at a time. */
async function listen() {
  stream?.abort();
  clearTimeout(retry);
  clearTimeout(silence);
  if (document.hidden) return;
  const { signal } = (stream = new AbortController());
  const query = String(traffic.query);
  let afresh = true;
  awaitNews();
  try {
    for await (const event of events(query, signal)) {
      if (signal.aborted) return;
      if (afresh && event.status.id !== benchId) {
        meet(event.status);
        if (String(traffic.query) !== query) return listen();
      }
      $("login").hidden = true;
      setOnline(true);
      awaitNews();
      show(event, afresh);
      afresh = false;
    }
  } catch (error) {
    if (error.status === 401) return askForToken();
    if (error.status === 404) traffic.restart([]); // It is another bench, which lacks the chosen device.
    else if (!signal.aborted && error.name !== "TypeError") reportError(error);
  }
  if (signal.aborted) return;
  setOnline(false);
  retry = setTimeout(listen, RETRY_MS);
}

function askForToken() {
  clearTimeout(silence);
  setOnline(false);
  tell($("alert"), $("login").hidden ? null : "That is not the bench's token.");
  $("login").hidden = false;
  $("login").token.focus();
  $("login").token.select();
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  setToken($("login").token.value);
  listen();
};
$("reset").onclick = () =>
  command(async () => {
    await call("POST", "reset");
    for (const device of devices.values()) device.forget();
    traffic.release();
    listen();
  });
$("save").onclick = (event) => event.detail < 2 && command(() => save("bench.toml", "bench.toml")); // A double click counts once.
$("traffic").querySelector("[name=save]").onclick = (event) => {
  const device = traffic.device.value;
  if (event.detail < 2) command(() => save(`recording?${new URLSearchParams({ device })}`, `${device || "bench"}.jsonl`));
};
document.onvisibilitychange = listen;
listen();
