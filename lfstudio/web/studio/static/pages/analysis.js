/* How the rules cover the messages. Every number opens the messages behind it. */

import { gapTable, pairTable, ruleTable } from "../analysis/tables.js";
import { fill, h, searchBox } from "../dom.js";
import { number, percent, sentence } from "../format.js";
import { card, pageHead, tile } from "../parts/layout.js";
import { openFigure } from "../parts/messages.js";
import { load } from "../parts/states.js";

export default function analysis(project) {
  const body = h("div.stack");
  // The filter and the orders outlive the tables, which are drawn again when the project changes.
  const filter = searchBox("Find a rule");
  const orders = {
    rules: { by: 2, descending: true },
    pairs: { by: 1, descending: true },
    gaps: { by: 1, descending: true },
  };

  function ruleCard(found) {
    const holder = h("div");
    filter.oninput = () => fill(holder, ruleTable(project, found, orders.rules, filter.value));
    filter.oninput();
    const title = h("h2.grow", `Rules (${number(found.lfs.length)})`);
    return h("section.card", h("header.row", title, filter), holder);
  }

  async function draw() {
    const found = await project.figures("analysis");
    const pairs = card("Conflicts by pair", pairTable(project, found, orders.pairs));
    const gaps = card("Common where no rule votes", gapTable(project, found, orders.gaps));
    return [totals(project, found), ruleCard(found), h("div.columns", pairs, gaps)];
  }

  const head = pageHead(
    "Analysis",
    "Every number opens its messages, and every message its explanation.",
  );
  return { element: h("div.page", head, body), show: () => load(body, draw, "Analyzing…") };
}

function totals(project, { coverage, overlap, conflict, precision, basis }) {
  const opens = (title, figure) => () => openFigure(project, title, { figure });
  const errors = opens("Where a rule and a review disagree", "wrong");
  return h(
    "div.tiles",
    tile("Coverage", percent(coverage), "have a vote", opens("Covered by a rule", "covered")),
    tile("Not covered", percent(1 - coverage), "have none", opens("Not covered", "uncovered")),
    tile("Overlap", percent(overlap), "have several votes", opens("Several votes", "overlaps")),
    tile("Conflict", percent(conflict), "have differing votes", opens("In conflict", "conflicts")),
    precision.total
      ? tile("Precision of votes", percent(precision.value), sentence(basis), errors)
      : tile("Precision of votes", "–", "unverified until there are reviews"),
  );
}
