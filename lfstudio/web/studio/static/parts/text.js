/* Users' words as text: a message with what a rule matched marked, and intents' names. */

import { h } from "../dom.js";

const LEAD = 60; // characters kept before the first match in a message that is cut

/** `spans` count code points, as Python does. A long text is cut around its first span. */
export function marked(text, spans = [], most = 320) {
  const letters = Array.from(text);
  const ordered = spans.toSorted((a, b) => a[0] - b[0]);
  const isFar = letters.length > most && ordered[0]?.[1] > most;
  let at = isFar ? Math.max(0, ordered[0][0] - LEAD) : 0;
  const last = Math.min(letters.length, at + most);
  const pieces = [at > 0 && "…"];
  const upTo = (end) => letters.slice(at, (at = Math.max(at, Math.min(end, last)))).join("");
  for (const [start, end] of ordered.filter(([start]) => start < last)) {
    pieces.push(upTo(start));
    if (end > at) pieces.push(h("mark", upTo(end)));
  }
  return h("bdi.text", pieces, upTo(last), last < letters.length && "…");
}

/** An intent's name, or that there is none. */
export const tag = (name, tone = "plain") =>
  name === null ? h("span.tag.none", "no label") : h(`bdi.tag.${tone}`, { title: name }, name);

export const tags = (names, tone) => names.map((name) => tag(name, tone));

export const reviewedAs = (names) => names.length > 0 && ["reviewed as", tags(names, "good")];
