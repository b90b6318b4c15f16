// The control API, and the two ways in which the page makes elements. Text is never parsed as markup.

export async function call(method, path, body) {
  const response = await fetch(`api/v1/${path}`, { method, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Runs an action, and shows in `box` why it failed. */
export async function attempt(box, action) {
  try {
    await action();
    box.hidden = true;
  } catch (error) {
    box.textContent = error.message;
    box.hidden = false;
  }
}

/** JSON if it is that, and else the text, which the bench will refuse by name. */
export function parse(text) {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const stamp = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
