// The verdict so far: what would fail the run if it ended now, and what is only worth knowing.

import { make } from "./dom.js";

export function showVerdict(panel, findings) {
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
