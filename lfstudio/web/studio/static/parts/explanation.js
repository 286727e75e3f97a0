/* Why a message has its label. */

import { bar, h } from "../dom.js";
import { KINDS, percent } from "../format.js";
import { drawer } from "./dialogs.js";
import { load } from "./states.js";
import { marked, tag } from "./text.js";

const LONGEST_SHOWN = 20_000;
const SOURCES = {
  review: "A reviewer said so, which outranks the rules.",
  example: "This text is one of your examples, which outranks the rules.",
  rules: "Decided by the rules that vote on it.",
  neighbours: "No rule votes on it, so these chances come from the messages nearest to it.",
  none: "Neither a rule nor a similar message says anything about it.",
};

export function openExplanation(project, text) {
  const body = h("div");
  drawer("Why this label", body);
  load(body, async () => explanation(project, await project.post("explain", { text })));
}

export function explanation(project, why) {
  const spans = why.votes.flatMap((vote) => vote.spans);
  const reasons = (title, list) =>
    list.length > 0 &&
    h(
      "section",
      h("h3", title),
      h(
        "ul.list",
        list.map((each) => reason(project, each)),
      ),
    );
  return h(
    "div.stack",
    h("blockquote", marked(why.text, spans, LONGEST_SHOWN)),
    verdict(why),
    h("p.muted", SOURCES[why.source]),
    probabilities(why.probabilities),
    reasons("Rules that vote", why.votes),
    reasons("Stopped by their “unless” words", why.vetoes),
    reasons("Rules that nearly vote", why.near_misses),
  );
}

/** An exported row's answer. */
export function verdict({ intent, intents, best_guess: guess, confidence }) {
  const others = intents.filter((name) => name !== intent);
  const also = others.length > 0 && h("span.muted", `Parts of it sound like: ${others.join(", ")}`);
  const hint = guess && intent !== guess && `Best guess: ${guess}, ${percent(confidence, 0)}`;
  return h("p.row.wrap.verdict", tag(intent, "strong"), hint && h("span.muted", hint), also);
}

export function probabilities(byName) {
  const rows = Object.entries(byName).filter(([, share]) => share >= 0.005);
  return h(
    "div.probabilities",
    rows.map(([name, share]) => [
      h("bdi.cut", name),
      bar(share),
      h("span.number", percent(share, 0)),
    ]),
  );
}

function reason(project, { lf, kind, intent, words, nearest, score, threshold, file, line }) {
  const quoted = [...new Set(words)].map((word) => `“${word}”`).join(", ");
  const near =
    nearest && `Nearest to “${nearest}”: ${score.toFixed(2)}, where ${threshold} is needed`;
  return h(
    "li",
    h("p.row", h("a.mono", { href: project.link("rules", { rule: lf }) }, lf), tag(intent)),
    h("p.muted", `${KINDS[kind]}: `, h("bdi", near || quoted || `${file}, line ${line}`)),
  );
}
