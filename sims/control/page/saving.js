// Saves what the bench gives as a file, and shows what the bench says that the file lacks.

import { request } from "./api.js";
import { make, tell } from "./dom.js";

const KEPT_MS = 60_000; // How long a download's URL stays valid. The browser needs far less to read it.

export async function save(path, download) {
  const banner = document.getElementById("saved");
  banner.hidden = true;
  const response = await request("GET", path);
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
  const remarks = decodeURIComponent(response.headers.get("Remarks") ?? "");
  tell(banner.querySelector("span"), `Saved ${download}. ${remarks}`);
  banner.querySelector("button").onclick = () => (banner.hidden = true);
  banner.hidden = !remarks;
}
