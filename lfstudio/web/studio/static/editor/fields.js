/* The controls of a rule's form. Each reads and writes the draft. */

import { field, fill, h } from "../dom.js";

/** Redraws an element when one of the draft's values changes. */
function following(draft, name, element, draw) {
  let drawn;
  const update = () => {
    if (drawn !== draft.values[name]) fill(element, draw((drawn = draft.values[name])));
  };
  draft.addEventListener("input", update);
  update();
  return element;
}

function chip(text, onRemove, onPick) {
  const remove = h("button.icon", { ariaLabel: `Remove ${text}`, onclick: onRemove }, "×");
  const words = h("bdi", text);
  return h("li.chip", onPick ? h("button.bare", { onclick: onPick }, words) : words, remove);
}

/** A list of texts. Enter adds one. A click on one hands it to `onPick`, or else edits it. */
export function texts(draft, name, { label, help, placeholder, isLong, onPick, onType }) {
  const input = h("input", { placeholder, value: draft.values.typing[name] ?? "", dir: "auto" });
  const type = (text) => draft.type(name, (input.value = text));
  const add = (lines) => {
    draft.add(name, ...lines.map((line) => line.trim()).filter(Boolean));
    type("");
  };
  const take = (text) => {
    add([input.value]);
    draft.remove(name, text);
    input.focus();
  };
  const edit = (text) => {
    take(text);
    type(text);
  };
  input.oninput = () => {
    draft.type(name, input.value);
    onType?.();
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing) add([input.value]);
    if (event.key === "Escape") type("");
  };
  input.onpaste = (event) => {
    const lines = event.clipboardData.getData("text").trim().split("\n");
    if (lines.length < 2) return;
    event.preventDefault();
    add([input.value, ...lines]);
  };
  const chips = following(draft, name, h(isLong ? "ul.chips.long" : "ul.chips"), (all) =>
    all.map((text) =>
      chip(
        text,
        () => take(text),
        () => (onPick ?? edit)(text),
      ),
    ),
  );
  return h("div", field(label, input, help), chips);
}

export function variants(draft) {
  const without = (word, way) =>
    draft.setVariants(
      word,
      draft.variantsOf(word).filter((each) => each !== way),
    );
  const line = ([word, ways]) =>
    h(
      "ul.chips",
      h("li.muted", `${word} is also`),
      ways.map((way) => chip(way, () => without(word, way))),
    );
  return following(draft, "variants", h("div"), (all) => Object.entries(all).map(line));
}

export function pattern(draft) {
  const input = h("textarea.mono", { rows: 3, spellcheck: false, value: draft.values.pattern });
  input.placeholder = String.raw`\b(lost|missing)\b.{0,40}\bbag`;
  input.oninput = () => draft.set({ pattern: input.value });
  // A line break would become a part of the pattern that nobody sees.
  input.onkeydown = (event) => {
    if (event.key === "Enter") event.preventDefault();
  };
  const help = String.raw`Any case matches. \b is a word's edge, a|b is either one, and a.{0,40}b allows a gap.`;
  return field("Regular expression", input, help);
}

export function threshold(draft, onMove) {
  const { threshold: value } = draft.values;
  const shown = h("output.number", value.toFixed(2));
  const slider = h("input.grow", {
    type: "range",
    min: Math.min(0.2, value).toFixed(2),
    max: 1,
    step: 0.01,
  });
  Object.assign(slider, { value, ariaLabel: "Threshold" });
  slider.oninput = () => {
    fill(shown, slider.valueAsNumber.toFixed(2));
    draft.set({ threshold: slider.valueAsNumber });
    onMove();
  };
  return h(
    "div.field",
    h("span.label", "Threshold"),
    h("div.row", h("span.help", "Looser"), slider, h("span.help", "Stricter"), shown),
  );
}
