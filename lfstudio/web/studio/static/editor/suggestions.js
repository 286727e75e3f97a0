/* Suggested phrases and variants. The one in focus is previewed; Y accepts it and N refuses it. */

import { arrowKeys, fill, h, latestOnly } from "../dom.js";
import { number, percent } from "../format.js";
import { failure, notice, waiting } from "../parts/states.js";

export function suggestions(project, draft, preview) {
  const list = arrowKeys(
    h("ul.suggestions", h("li", waiting("Looking for phrases…"))),
    ".suggestion",
  );
  const decided = new Set();
  let [askedFor, isBehind] = [null, false];

  const update = latestOnly(async () => {
    const { phrases, variants, unless } = (askedFor = draft.values);
    const { intent } = draft;
    const editing = phrases.length ? { kind: "keyword", intent, phrases, variants, unless } : null;
    try {
      show(await project.post("rules/suggest", { intent, editing }), Boolean(editing));
    } catch (error) {
      fill(list, h("li", failure(error, update)));
    }
  });

  function show({ phrases, variants }, withVariants) {
    // The list stays as it is under someone who is going through it.
    isBehind = list.contains(document.activeElement);
    if (isBehind) return;
    const ways = withVariants ? variants.map((each) => ({ ...each, text: each.variant })) : [];
    const byText = Map.groupBy([...phrases, ...ways], ({ text }) => text);
    const offered = [...byText].filter(([text]) => !decided.has(text)).map(([, [first]]) => first);
    const none = h("li.help", "Nothing more to suggest for now.");
    fill(list, offered.length ? offered.toSorted((a, b) => gain(b) - gain(a)).map(item) : none);
  }

  function accept({ text, word }) {
    if (word) draft.setVariants(word, [...draft.variantsOf(word), text]);
    else draft.add("phrases", text);
  }

  function refuse({ text }) {
    project.change("rules/refuse", { intent: draft.intent, text }).catch(notice);
  }

  function item(offer) {
    const decide = (verdict) => {
      const next = element.nextElementSibling ?? element.previousElementSibling;
      decided.add(offer.text);
      element.remove();
      verdict(offer);
      if (next) next.focus();
      else update();
    };
    const button = (text, verdict) =>
      h("button.small", { tabIndex: -1, onclick: () => decide(verdict) }, text);
    const element = h(
      "li.suggestion",
      { tabIndex: 0, onfocus: () => preview.narrowTo({ phrases: phrasesOf(offer) }) },
      h("span.grow", h("bdi", offer.text), offer.word && h("span.muted", ` for ${offer.word}`)),
      h(
        "span.help",
        { title: ABOUT_FIGURES },
        `+${number(offer.adds)} · ${percent(offer.fit, 0)} fit`,
      ),
      button("Add", accept),
      button("Never", refuse),
    );
    element.onkeydown = (event) => {
      const verdict = { y: accept, n: refuse }[event.key.toLowerCase()];
      if (verdict && !event.ctrlKey && !event.metaKey) decide(verdict);
    };
    return element;
  }

  /** A variant stands in for its word in each phrase that has it. */
  function phrasesOf({ text, word }) {
    const split = draft.values.phrases.map((phrase) => phrase.toLowerCase().split(" "));
    const having = split.filter((words) => words.includes(word));
    const swapped = having.map((words) =>
      words.map((each) => (each === word ? text : each)).join(" "),
    );
    return swapped.length ? swapped : [text];
  }

  draft.addEventListener("input", () => {
    const isSame = ["phrases", "variants", "unless"].every(
      (key) => askedFor[key] === draft.values[key],
    );
    if (!isSame && list.isConnected) update();
  });
  list.addEventListener("focusout", ({ relatedTarget }) => {
    if (isBehind && !list.contains(relatedTarget)) update();
  });
  update();
  const keys = h(
    "span.help",
    h("kbd", "↓"),
    " browse ",
    h("kbd", "Y"),
    " add ",
    h("kbd", "N"),
    " never",
  );
  return h("section", h("p.row", h("span.label.grow", "Suggestions"), keys), list);
}

const ABOUT_FIGURES = "Messages that it adds, and the share of them that seem to be this intent's";

/** Those that add more right messages than wrong ones by how many more, then the rest by fit. */
const gain = ({ adds, fit }) => (fit > 0.5 ? adds * (2 * fit - 1) : fit - 1);
