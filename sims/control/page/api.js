// The control API: calls, which reach the bench in the order in which they were made, and its stream of events.

const TOKEN = "otdp-sim-token";
let turn = Promise.resolve();
let reachable = false;

export const setToken = (token) => sessionStorage.setItem(TOKEN, token.trim());

/** While the bench does not answer, calls fail at once. They would else take effect at some later time. */
export const setReachable = (now) => (reachable = now);

export async function request(method, path, body, signal) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/v1/${path}`, { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

/** The next call waits for this one, unless this one is `long`. */
export function call(method, path, body, { long = false } = {}) {
  const answer = turn.then(async () => {
    if (!reachable) throw new Error("Not sent, because the bench does not answer.");
    return (await request(method, path, body)).json();
  });
  if (!long) turn = answer.catch(() => {});
  return answer;
}

/** An EventSource could not send the token. */
export async function* events(query, signal) {
  const response = await request("GET", `events?${query}`, undefined, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done; ) {
    const whole = (rest + read.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole) yield JSON.parse(event.slice("data:".length));
  }
}
