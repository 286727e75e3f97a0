/* Above the map: the chosen intent with some of its messages, or else the whole project. */

import { h } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { tile } from "../parts/layout.js";
import { openFigure, sampleList } from "../parts/messages.js";
import { drop, edit, split } from "./actions.js";

export async function detail(project, intent) {
  await project.labelled();
  const selection = { figure: "labelled", intents: [intent.name] };
  const samples = await project.post("samples", { intent: intent.name });
  const button = (text, act) => h("button.small", { onclick: act }, text);
  const onclick = () => openFigure(project, intent.name, selection);
  const all =
    intent.messages &&
    h("button.link", { onclick }, `See all ${counted(intent.messages, "message")}`);
  return [
    h(
      "header.row",
      h("h2.grow", h("bdi", intent.name)),
      button("Rename", () => edit(project, intent)),
      button("Split", () => split(project, intent)),
      button("Drop", () => drop(project, [intent.name])),
      h(
        "a.button.small.primary",
        { href: project.link("rules", { intent: intent.id }) },
        "Edit its rules",
      ),
    ),
    h(
      "p.row.muted",
      intent.flag && h("span.tag.warn", intent.flag),
      h("bdi.cut", intent.description),
    ),
    sampleList(project, samples),
    all || h("p.muted", "No message has this intent yet. Give it a rule."),
  ];
}

export async function overview(project) {
  const { coverage, conflict, messages, intents } = await project.figures("analysis");
  const opens = (title, figure) => () => openFigure(project, title, { figure });
  const chart = h("div.pickup");
  drawPickup(chart, intents);
  const uncovered = number(Math.round((1 - coverage) * messages));
  const tiles = [
    tile("Covered", percent(coverage), "have a rule's vote", opens("Covered by a rule", "covered")),
    tile("Not covered", uncovered, "have none yet", opens("Not covered by any rule", "uncovered")),
    tile(
      "In conflict",
      percent(conflict),
      "have votes that differ",
      opens("In conflict", "conflicts"),
    ),
  ];
  const help = h("p.muted", "Choose an intent to see its messages, or tick several to merge them.");
  return h(
    "div.overview",
    h("div.stack", h("h2", "All messages"), h("div.tiles", tiles), help),
    chart,
  );
}
