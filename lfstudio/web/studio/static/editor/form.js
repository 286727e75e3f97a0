/* The fields of each kind of rule. */

import { fill, h } from "../dom.js";
import { KINDS } from "../format.js";
import { THRESHOLDS } from "./draft.js";
import { pattern, texts, threshold, variants } from "./fields.js";
import { suggestions } from "./suggestions.js";

const ABOUT = {
  keyword: "Votes when a message holds one of these words or phrases, in any case and inflection.",
  regex: "Votes when a regular expression is found in a message.",
  similar: "Votes when a whole message is spelled nearly like one of these, typos and all.",
  neighbours: "Votes when a message means nearly what these examples do, whatever its words.",
};

export function form(project, draft, preview) {
  const element = h("div.stack");

  function choose(kind) {
    draft.set({ kind, threshold: THRESHOLDS[kind] });
    draw();
    focusText(element);
  }

  function draw() {
    const { kind } = draft.values;
    const option = (each) =>
      h("button", { ariaPressed: String(each === kind), onclick: () => choose(each) }, KINDS[each]);
    const kinds = h(
      "div.segments",
      { role: "group", ariaLabel: "Kind" },
      Object.keys(ABOUT).map(option),
    );
    return fill(
      element,
      !draft.name && kinds,
      h("p.muted", ABOUT[kind]),
      FIELDS[kind](draft, preview),
      unless(draft, preview),
      kind === "keyword" && suggestions(project, draft, preview),
    );
  }

  // The arrow leads from the words straight to the suggestions.
  element.onkeydown = ({ key, target }) => {
    if (key === "ArrowDown" && target.type === "text")
      element.querySelector(".suggestion")?.focus();
  };
  return draw();
}

export const focusText = (element) => element.querySelector("input:not([type]), textarea").focus();

const FIELDS = {
  keyword: (draft, preview) => [
    texts(draft, "phrases", {
      label: "Words and phrases",
      placeholder: "Type to see its messages. Enter adds it.",
      onType: () => preview.leaveChanges(),
      onPick: (phrase) => preview.narrowTo({ phrases: [phrase], isPart: true }),
    }),
    variants(draft),
  ],
  regex: (draft) => pattern(draft),
  similar: (draft, preview) => [
    threshold(draft, () => preview.turnTo("edge")),
    texts(draft, "phrases", {
      label: "Phrases",
      placeholder: "Type a whole message. Enter adds it.",
      onType: () => preview.turnTo("changed"),
      isLong: true,
    }),
  ],
  neighbours: (draft, preview) => [
    threshold(draft, () => preview.turnTo("edge")),
    texts(draft, "anchors", {
      label: "Examples",
      placeholder: "Type a typical message. Enter adds it.",
      onType: () => preview.turnTo("changed"),
      isLong: true,
    }),
    texts(draft, "unlike", {
      label: "Counter-examples",
      placeholder: "A message that is close, but isn't this intent",
      onType: () => preview.turnTo("changed"),
      isLong: true,
    }),
  ],
};

const unless = (draft, preview) =>
  texts(draft, "unless", {
    label: "Unless it holds",
    placeholder: "A word that rules a message out",
    onType: () => preview.turnTo("stopped"),
  });
