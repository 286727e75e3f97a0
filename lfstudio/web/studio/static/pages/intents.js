/* The intents by theme, beside the map and the chosen intent. */

import { fill, h, searchBox } from "../dom.js";
import { counted } from "../format.js";
import { addIntent, drop, merge } from "../intents/actions.js";
import { detail, overview } from "../intents/detail.js";
import { messageMap } from "../intents/map.js";
import { tree } from "../intents/tree.js";
import { pageHead } from "../parts/layout.js";
import { openSearch } from "../parts/messages.js";
import { action, empty, failure, load } from "../parts/states.js";

export default function intents(project) {
  const [summary, trouble] = [h("span"), h("div")];
  const [ticks, side] = [h("div.row.ticks"), h("div.card.about")];
  const list = tree(project, showTicks);
  const map = messageMap(project);
  const add = h("button", { onclick: () => addIntent(project) }, "Add an intent");
  const more = h(
    "a.button",
    { href: `#//new?${new URLSearchParams({ project: project.name })}` },
    "Add messages",
  );
  const head = pageHead("Intents", summary, search(project), add, more);
  const board = h(
    "div.board",
    h("div.card.taxonomy", list.element, ticks),
    h("div.column", side, map.element),
  );
  const element = h("div.page.intents", head, trouble, board);
  let turn = 0;

  function showTicks(names) {
    const mergeButton = h(
      "button.small",
      { onclick: () => merge(project, names), disabled: names.length < 2 },
      "Merge",
    );
    const dropButton = h("button.small", { onclick: () => drop(project, names) }, "Drop");
    fill(
      ticks,
      names.length > 0 && [h("span.grow", `${names.length} ticked`), mergeButton, dropButton],
    );
  }

  async function draw(query) {
    const mine = ++turn;
    const taxonomy = await project.kept("intents");
    if (mine !== turn) return;
    const { messages, version } = project.pulse;
    const counts = `${counted(taxonomy.intents.length, "intent")} in ${counted(messages, "message")}`;
    fill(summary, counts, version && `, as of version ${version}`);
    board.hidden = !messages || !taxonomy.intents.length;
    fill(trouble, board.hidden && notStarted(project, messages));
    if (board.hidden) return;
    const chosen = taxonomy.intents.find(({ id }) => String(id) === query.intent);
    list.show(taxonomy, chosen);
    load(side, () => (chosen ? detail(project, chosen) : overview(project)));
    map.show(chosen?.name);
  }

  const show = (query) =>
    draw(query).catch((error) =>
      fill(
        trouble,
        failure(error, () => show(query)),
      ),
    );
  return { element, show };
}

function search(project) {
  const input = searchBox("Search the messages");
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) openSearch(project, input.value.trim());
  };
  return h("form", { onsubmit, role: "search" }, input);
}

function notStarted(project, messages) {
  if (!messages) return empty("No messages yet", "Choose “Add messages” to label a file.");
  const find = action("button.primary", "Find the intents", () =>
    project.change("intents/discover"),
  );
  return empty("No intents yet", "Let lfstudio look for them, or add your own.", find);
}
