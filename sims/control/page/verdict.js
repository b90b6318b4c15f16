// The verdict so far: what would fail the run if it ended now, and what is only worth knowing.

import { make } from "./dom.js";

let shown; // The findings that are listed, as JSON.

/** A robot's card says "Failed" after a failed command, so the verdict has to say why the run may still pass. */
function robotRemarks(devices) {
  return [...devices.values()]
    .filter(({ deck }) => deck?.errorCount)
    .map(({ name, deck }) => ({
      fails: false,
      text: `${name} has failed ${counted(deck.errorCount, "command")}, which its client must handle. A test can check ${name}.findings.`,
    }));
}

export function showVerdict(panel, verdict, devices) {
  const findings = [...verdict, ...robotRemarks(devices)];
  const state = JSON.stringify(findings);
  if (state === shown) return;
  shown = state;
  const against = findings.filter(({ fails }) => fails).length;
  const others = findings.length - against;
  const parts = [against ? `would fail, on ${counted(against, "finding")}` : "nothing against the run"];
  if (others) parts.push(counted(others, "remark"));
  panel.querySelector("output").textContent = parts.join(" · ");
  panel.classList.toggle("failing", against > 0);
  panel.querySelector("ul").replaceChildren(
    ...findings.map(({ text, fails }) => make("li", { className: fails ? "fails" : "" }, fails ? text : `Does not fail the run: ${text}`)),
  );
}

const counted = (count, what) => `${count} ${what}${count === 1 ? "" : "s"}`;
