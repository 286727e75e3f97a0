/* Lists of messages. Each message opens its explanation. */

import { arrowKeys, fill, h } from "../dom.js";
import { counted } from "../format.js";
import { drawer } from "./dialogs.js";
import { openExplanation } from "./explanation.js";
import { Selection } from "./selection.js";
import { action, empty, load } from "./states.js";
import { marked, reviewedAs, tag, tags } from "./text.js";

const PAGE = 50;

export const messageList = (items) => arrowKeys(h("ul.messages", items), ".message");

/** `before` and `after` stand beside the message, and `details` under it. */
export function messageItem(project, { text, spans }, { before, details, after } = {}) {
  const onclick = () => openExplanation(project, text);
  const below = h("span.details", details);
  return h("li", before, h("button.message", { onclick }, marked(text, spans), below), after);
}

export const sampleList = (project, texts) =>
  messageList(texts.map((text) => messageItem(project, { text })));

/** The messages behind a figure, as the server's Selection names it. */
export function openFigure(project, title, selection) {
  openMessages(project, title, (page) => project.post("messages", { selection, ...page }));
}

export function openSearch(project, words) {
  const title = `Messages with “${words}”`;
  openMessages(project, title, (page) => project.post("search", { words, ...page }));
}

/** `fetchPage({limit, offset})` gives {total, messages}. */
export function openMessages(project, title, fetchPage) {
  const body = h("div");
  const selection = new Selection(project, fetchPage);
  const [list, more] = [messageList([]), h("p.row.centred")];

  async function addPage() {
    const { total, messages } = await fetchPage({ limit: PAGE, offset: list.childElementCount });
    list.append(...messages.map((each) => listed(project, each, selection)));
    fill(more, list.childElementCount < total && action("button", "Show more", addPage));
    return total;
  }

  drawer(title, body, selection.footer);
  load(body, async () => {
    await project.labelled();
    const total = await addPage();
    if (!total) return empty("No messages", "There are none in the project as it stands.");
    selection.offer(total);
    return [h("p.muted.count", `${counted(total, "message")}. Click one to see why.`), list, more];
  });
}

function listed(project, message, selection) {
  const { id, intent, votes, truth } = message;
  const others = [...new Set(Object.values(votes))].filter((name) => name !== intent);
  const details = [
    (intent !== null || !truth.length) && tag(intent),
    others.length > 0 && [intent === null ? "votes for" : "also votes for", tags(others, "warn")],
    reviewedAs(truth),
  ];
  return messageItem(project, message, { before: selection.box(id), details });
}
