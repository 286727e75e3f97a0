/* What a page shows while it waits, when there is nothing, and when something fails. */

import { fill, h } from "../dom.js";

const NOTICE_TIME = 8000; // milliseconds

export const waiting = (text = "Loading…") => h("p.waiting", h("span.spinner"), text);

export const empty = (title, text, ...actions) =>
  h("div.empty", h("h3", title), text && h("p", text), actions.length > 0 && h("p.row", actions));

export const failure = (error, retry) =>
  h(
    "div.note.bad",
    { role: "alert" },
    h("p", error.message),
    retry && h("button", { onclick: () => retry() }, "Try again"),
  );

/** Fills an element with what `make` resolves to. Old content stays until then; the last call wins. */
export async function load(element, make, text) {
  const turn = (element.turn = Symbol());
  if (!element.hasChildNodes()) fill(element, waiting(text));
  element.ariaBusy = "true";
  const content = await make().catch((error) => failure(error, () => load(element, make, text)));
  if (element.turn !== turn) return;
  element.ariaBusy = "false";
  fill(element, content);
}

/** A line in the corner. An error stays until it is closed. */
export function notice(what, ...actions) {
  const isError = what instanceof Error;
  const close = h("button.icon", { ariaLabel: "Close", onclick: () => box.remove() }, "×");
  const text = h("p", isError ? what.message : what);
  const box = h(isError ? "div.notice.bad" : "div.notice", text, actions, close);
  document.getElementById("notices").append(box);
  if (!isError) setTimeout(() => box.remove(), NOTICE_TIME);
}

/** A button that is off while its work runs, and that reports a failure. */
export function action(selector, text, work) {
  const button = h(selector, text);
  button.onclick = async () => {
    button.disabled = true;
    await work().catch(notice);
    button.disabled = false;
  };
  return button;
}
