/* A typed message against the classifier and the rules, and the downloads. */

import { choice, field, fill, h, latestOnly } from "../dom.js";
import { percent } from "../format.js";
import { explanation, probabilities, verdict } from "../parts/explanation.js";
import { card, pageHead } from "../parts/layout.js";
import { action, failure, load } from "../parts/states.js";

const FORMATS = [
  ["csv", "CSV"],
  ["xlsx", "Excel"],
  ["jsonl", "JSON Lines"],
  ["parquet", "Parquet"],
];

export default function tryIt(project) {
  const input = h("textarea.large", {
    rows: 2,
    dir: "auto",
    placeholder: "Type as a customer would, then press Enter",
  });
  const [model, hints, answers] = [
    h("div"),
    h("p.row.wrap.hints", { ariaLive: "polite" }),
    h("div.columns"),
  ];
  let isTrained = false;

  const suggest = latestOnly(async () => {
    if (!isTrained) return;
    const chip = ({ intent, probability }) =>
      h("span.tag.strong", h("bdi", intent), ` ${percent(probability, 0)}`);
    const found = await project.post("suggest", { text: input.value }).catch((error) => error);
    fill(
      hints,
      found instanceof Error
        ? failure(found)
        : found.length > 0 && [h("span.help", "Sounds like"), found.map(chip)],
    );
  });

  function predict() {
    const text = input.value;
    const answer = (title, make) => {
      const body = h("div.stack");
      load(body, make);
      return card(title, body);
    };
    const byModel = async () => {
      const row = await project.post("predict", { text });
      return [verdict(row), probabilities(row.probabilities)];
    };
    const byRules = async () => explanation(project, await project.post("explain", { text }));
    fill(
      answers,
      isTrained && answer("The classifier says", byModel),
      answer("The rules say", byRules),
    );
  }

  async function aboutModel() {
    const [last] = await project.get("models");
    isTrained = Boolean(last);
    suggest();
    if (last && !last.is_stale)
      return h("p.help", `The classifier was trained on version ${last.version}.`);
    const train = action("button.primary", last ? "Train it again" : "Train a classifier", () =>
      project.change("train").then(show),
    );
    const text = last
      ? `The classifier knows version ${last.version}, and the project has changed since.`
      : "Suggestions while you type come from a classifier that learns from your labels.";
    return h("div.note.row", h("p.grow", text), train);
  }

  input.oninput = suggest;
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (input.value.trim()) predict();
  };
  const show = () => load(model, aboutModel);
  const head = pageHead(
    "Try it",
    "See what a new message would get, and take your labels with you.",
  );
  const trial = h("section.card.stack", field("Message", input), hints, model);
  return {
    element: h("div.page.narrow", head, h("div.stack", trial, answers, downloads(project))),
    show,
  };
}

function downloads(project) {
  const format = choice(FORMATS, "csv", { ariaLabel: "Format" });
  const download = (text, file) =>
    action("button", text, () => project.labelled().then(() => project.download(file())));
  return card(
    "Downloads",
    h(
      "p.row",
      h("span.grow", "Every message with its intent and probabilities"),
      format,
      download("Download the labels", () => `labels.${format.value}`),
    ),
    h(
      "p.row",
      h("span.grow", "One page to share, which opens without lfstudio"),
      download("Download the report", () => "report.html"),
    ),
  );
}
