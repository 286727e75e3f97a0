/* The boxes that pages are laid out in. */

import { h } from "../dom.js";

export const pageHead = (title, text, ...actions) =>
  h("header.page-head", h("div", h("h1", title), h("p.muted", text)), h("div.row", actions));

export const card = (title, ...content) => h("section.card.stack", h("h2", title), content);

/** A large figure with its name. With `onclick` it is a button. */
export function tile(title, value, detail, onclick) {
  const content = [h("span.label", title), h("b", value), h("span.help", detail)];
  return onclick ? h("button.tile", { onclick }, content) : h("div.tile", content);
}
