/* The round trip with Label Studio, where the reviewing itself is done. */

import { choice, field, fill, h } from "../dom.js";
import { counted, number } from "../format.js";
import { changeLink } from "../parts/changes.js";
import { card, pageHead } from "../parts/layout.js";
import { action, failure, load, notice } from "../parts/states.js";
import { estimates } from "../review/estimates.js";
import { namedServer, outside, serverPanel } from "../review/server.js";

const PURPOSES = [
  ["teach", "The most useful, to improve the labels"],
  ["audit", "A random audit, to measure them"],
];

export default function review(project) {
  const figures = h("div.stack");
  const show = () =>
    load(figures, async () => {
      await project.labelled();
      return estimates(project, await project.get("review"));
    });

  /** A button whose outcome, or failure, shows under it. */
  function step(text, work) {
    const result = h("div");
    const button = action("button", text, async () => {
      fill(result, await work().catch((error) => failure(error)));
      show();
    });
    return [h("p", button), result];
  }

  const count = h("input", { type: "number", min: 1, value: 100 });
  const purpose = choice(PURPOSES, "teach");

  async function push() {
    const body = { ...namedServer(), count: count.valueAsNumber, audit: purpose.value === "audit" };
    const { url, sent, open } = await project.change("review/push", body);
    return h(
      "div.note.good",
      h("p", `Sent ${number(sent)}, so ${number(open)} are waiting.`),
      outside(url, "Review them"),
    );
  }

  async function pull() {
    const got = await project.change("review/pull", namedServer());
    const learn = action("button", "Teach the generated rules", async () => {
      const { version } = await project.change("learn");
      notice("The generated rules are up to date.", changeLink(project, version));
    });
    return h(
      "div.note.good",
      h("p", `${counted(got.new, "new answer")}, ${got.changed} changed, ${got.removed} removed.`),
      got.new_intents.length > 0 && h("p", `New intents: ${got.new_intents.join(", ")}`),
      got.unusable.map((text) => h("p", text)),
      got.taught > 0 && learn,
    );
  }

  const steps = h(
    "div.columns",
    card("1. Label Studio", serverPanel(project)),
    card("2. Send messages", field("Which", purpose), field("How many", count), step("Send", push)),
    card(
      "3. Fetch the answers",
      h("p.muted", "As often as you like. A reviewed message keeps its reviewer's label."),
      step("Fetch", pull),
    ),
  );
  const head = pageHead(
    "Review",
    "A few answers from people improve the labels, and tell how good they are.",
  );
  return { element: h("div.page", head, h("div.stack", steps, figures)), show };
}
