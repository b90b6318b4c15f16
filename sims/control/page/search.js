// Finds devices and values, and moves among the cards by keyboard.

import { tell } from "./dom.js";

const $ = (id) => document.getElementById(id);
const shown = () => [...$("devices").children].filter((card) => !card.hidden);

/** Sets up the search. Returns `apply`, for when `devices()` has changed, and `go`, which goes to a device or a value. */
export function searching(devices) {
  const search = $("search");
  const apply = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const device of devices().values()) device.search(words);
    tell($("unfound"), search.value && !shown().length ? `No device matches “${search.value}”.` : null);
    $("wiring").hidden = words.length > 0; // The matches need the room.
  };
  const go = (place) => {
    const [name, ...value] = place.split(".");
    const device = devices().get(name);
    if (device.element.hidden) {
      search.value = "";
      apply();
    }
    device.focus(value.join("."));
  };
  search.oninput = apply;
  search.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    const typed = search.value.trim().toLowerCase();
    const places = [...devices().values()].flatMap((device) => device.matches);
    const exact = (name) => places.find((place) => name(place).toLowerCase() === typed);
    const best = exact((place) => place) ?? exact((place) => place.slice(place.indexOf(".") + 1)) ?? places[0];
    if (best) go(best);
  };
  $("devices").onkeydown = (event) => {
    const card = event.target.closest(".device");
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (event.key === "Escape") (event.target === card ? search : card)?.focus();
    else if (event.target === card && step && !event.altKey) {
      event.preventDefault();
      shown()[shown().indexOf(card) + step]?.focus();
    }
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input:not([type=checkbox])")) return;
    event.preventDefault();
    search.focus();
    search.select();
  };
  $("skip").onclick = () => $("traffic").querySelector("[name=text]").focus();
  return { apply, go };
}
