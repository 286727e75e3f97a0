/* The intents at the editor's side, with the rules of the chosen one. */

import { arrowKeys, fill, h, searchBox } from "../dom.js";
import { KINDS, holds, number } from "../format.js";
import { hasDraft } from "./draft.js";

export function rail(project) {
  const filter = searchBox("Find an intent");
  const list = h("ul");
  const element = arrowKeys(h("nav.rail", { ariaLabel: "Rules" }, filter, list), "input, a");
  let shown = null;

  function ruleLink(intent, row) {
    const name = row?.name ?? null;
    const href = project.link("rules", { intent: intent.id, rule: name ?? "new" });
    const isOpen = name === (shown.row?.name ?? null);
    const isUnsaved = !isOpen && hasDraft(project, intent.id, name);
    return h(
      "a.rule",
      { href, ariaCurrent: isOpen ? "true" : null },
      row
        ? [h("span", KINDS[row.kind]), h("span.help.cut.grow", gist(row))]
        : h("span.grow", "+ New rule"),
      isUnsaved && h("span.tag.warn", "unsaved"),
    );
  }

  function intentItem(intent) {
    const href = project.link("rules", { intent: intent.id });
    const count = intent.messages > 0 && h("span.help", number(intent.messages));
    const link = h("a.intent", { href, title: intent.name }, h("bdi.cut.grow", intent.name), count);
    if (intent !== shown.intent) return h("li", link);
    const rows = intent.id === null ? intent.rules : [...intent.rules, null];
    return h(
      "li.open",
      link,
      rows.map((row) => ruleLink(intent, row)),
    );
  }

  function draw() {
    fill(list, shown.intents.filter(({ name }) => holds(name, filter.value)).map(intentItem));
  }

  filter.oninput = draw;
  filter.onkeydown = ({ key }) => {
    if (key === "Enter") list.querySelector("a")?.click();
  };
  return {
    element,
    show(intents, intent, row) {
      const hasMoved = shown?.intent.id !== intent.id;
      shown = { intents, intent, row };
      draw();
      if (hasMoved) list.querySelector(".open")?.scrollIntoView({ block: "nearest" });
    },
  };
}

function gist({ spec, name }) {
  return spec ? (spec.pattern ?? (spec.phrases ?? spec.anchors).slice(0, 4).join(", ")) : name;
}
