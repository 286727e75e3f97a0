/* What the reviews say of the labels, and the messages on which reviewers disagree. */

import { h } from "../dom.js";
import { counted, interval, number, percent } from "../format.js";
import { card, tile } from "../parts/layout.js";
import { action, empty } from "../parts/states.js";
import { table, textColumn } from "../parts/table.js";
import { marked } from "../parts/text.js";

export function estimates(project, status) {
  const { tasks, precision, accuracy, audits, intents, disputes, version } = status;
  const share = (title, of) =>
    tile(title, percent(of.value), of.total ? interval(of) : "unverified");
  const hint = "Send a random audit. A hundred answers give an estimate within about ten points.";
  const disputed = disputes.map((each) => dispute(project, each));
  return [
    h(
      "div.tiles",
      share("Precision of the labels", precision),
      share("Accuracy on all messages", accuracy),
      tile(
        "Reviewed",
        number(tasks.reviewed),
        `${counted(audits, "audit")} count for version ${version}`,
      ),
      tile(
        "Waiting",
        number(tasks.open),
        `${number(tasks.skipped)} skipped, ${number(tasks.disputed)} disputed`,
      ),
    ),
    [...status.stale, ...status.notes].map((text) => h("p.note.warn", text)),
    disputes.length > 0 && card("Reviewers disagree", h("ul.list", disputed)),
    card("Precision by intent", intents.length ? byIntent(intents) : empty("No audits yet", hint)),
  ];
}

function byIntent(rows) {
  const errors = ({ precision }) => precision.total - precision.right;
  const columns = [
    textColumn("Intent", (row) => row.name),
    { title: "Errors", value: errors, cell: errors },
    {
      title: "Precision",
      value: (row) => row.precision.value,
      cell: (row) => percent(row.precision.value, 0),
    },
    {
      title: "Rests on",
      value: (row) => row.precision.total,
      cell: (row) => interval(row.precision),
    },
  ];
  return table(columns, rows, { by: 1, descending: true }, 15);
}

function dispute(project, { id, text, opinions }) {
  const option = ({ reviewer, intents }) =>
    action("button.small", `${intents.join(" and ")} (${reviewer})`, () =>
      project.change("review/settle", { id, intents }),
    );
  const options = opinions.filter(({ intents }) => intents.length).map(option);
  return h("li", marked(text), h("p.row.wrap", h("span.help", "Settle it as"), options));
}
