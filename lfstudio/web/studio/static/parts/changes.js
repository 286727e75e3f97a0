/* What changed between two versions. */

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { messageItem, messageList } from "./messages.js";
import { tag } from "./text.js";

const MOVES_SHOWN = 12;
const LINE_TONES = { "+": "added", "-": "removed", "@": "place" };

export const changeLink = (project, version) =>
  h("a", { href: project.link("versions", { to: version }) }, "See what changed");

/** The labels that moved, largest move first. Each opens to a few of its messages. */
export function moves(project, all) {
  const item = ({ before, after, count, messages }) =>
    h(
      "details.move",
      h("summary", h("b.number", number(count)), tag(before), "→", tag(after, "strong")),
      messageList(messages.map((message) => messageItem(project, message))),
    );
  const rest = all.slice(MOVES_SHOWN);
  const more = h("details", h("summary.muted", counted(rest.length, "smaller move")));
  more.addEventListener("toggle", () => more.append(...rest.map(item)), { once: true });
  return h("div", all.slice(0, MOVES_SHOWN).map(item), rest.length > 0 && more);
}

export function sourceDiffs(files) {
  const line = (text) => h(`span.${LINE_TONES[text[0]] ?? "same"}`, text);
  return files.map(({ path, diff }) =>
    h(
      "details.source",
      { open: files.length <= 3 },
      h("summary.mono", path),
      h("pre.diff", diff.split("\n").slice(2).map(line)),
    ),
  );
}
