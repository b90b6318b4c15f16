// The control API: calls, which reach the bench in the order in which they were made, and its stream of events.

const TOKEN = "otdp-sim-token";
let turn = Promise.resolve();
let reachable = false;

export const setToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

/**
 * Notes whether the bench answers. While it does not, calls fail at once, since a queued call could take
 * effect much later.
 */
export const setReachable = (now) => (reachable = now);

/**
 * Parses JSON. An integer of 16 digits or more becomes a BigInt, so that no digit is lost when it is sent
 * back.
 */
const parse = (json) => JSON.parse(json, (_, value, at) => (/^-?\d{16,}$/.test(at?.source) ? BigInt(at.source) : value));
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

export async function request(method, path, body, signal) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/v1/${path}`, { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

/**
 * Calls the API once all earlier calls have ended. Later calls wait for this one too, unless it has a
 * `signal`, which marks a long call that can be aborted.
 */
export function call(method, path, body, signal) {
  const answer = turn.then(async () => {
    if (!reachable) throw new Error("Not sent, because the bench does not answer.");
    return parse(await (await request(method, path, body, signal)).text());
  });
  if (!signal) turn = answer.catch(() => {});
  return answer;
}

/** Yields the bench's server-sent events. It uses fetch, because an EventSource could not send the token. */
export async function* events(query, signal) {
  const response = await request("GET", `events?${query}`, undefined, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const read = await reader.read();
    if (read.done) return;
    const whole = (rest + read.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole) yield parse(event.slice("data:".length));
  }
}
