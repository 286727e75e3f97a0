/* The tables of rules, of conflicting intents, and of phrases that no rule covers. */

import { h } from "../dom.js";
import { KINDS, holds, interval, number, percent } from "../format.js";
import { openFigure } from "../parts/messages.js";
import { empty } from "../parts/states.js";
import { table, textColumn } from "../parts/table.js";
import { tags } from "../parts/text.js";

// Title, field of a row, the figure that it opens, format, help.
const RULE_FIGURES = [
  ["Messages", "messages", "covered", number, "Messages that it votes on"],
  ["Coverage", "coverage", "covered", percent, "The same, as a share of all messages"],
  ["Only this rule", "only", "only", number, "Messages that no other rule covers"],
  ["Overlaps", "overlaps", "overlaps", percent, "Share of all on which another rule votes too"],
  ["Conflicts", "conflicts", "conflicts", percent, "Share of all on which another rule disagrees"],
];
const PAIR_FIGURES = [
  ["Conflicts", "messages", "conflicts", number, "Messages with votes for both"],
  ["Ask for both", "several", "several", number, "Messages that seem to hold both intents"],
];

const opener = (project, text, title, selection) =>
  h("button.link", { onclick: () => openFigure(project, title, selection) }, text);

/** `nameOf(row)` goes into a list's title, and `scopeOf(row)` into its selection. */
function figureColumns(project, figures, nameOf, scopeOf) {
  return figures.map(([title, key, figure, format, help]) => ({
    title,
    help,
    value: (row) => row[key],
    cell: (row) =>
      opener(project, format(row[key]), `${title}: ${nameOf(row)}`, { figure, ...scopeOf(row) }),
  }));
}

/** The rules that have `sought` in their name, their intents or their flags. */
export function ruleTable(project, { lfs, flags }, order, sought) {
  const flagged = Map.groupBy(flags, (flag) => flag.lf);
  const flagsOf = (row) => flagged.get(row.name) ?? [];
  const words = (row) => [row.name, ...row.intents, ...flagsOf(row).map((flag) => flag.kind)];
  const rows = lfs.filter((row) => holds(words(row).join(" "), sought));
  if (!rows.length) return empty("No such rule");

  const nameOf = (row) => row.name;
  const link = (row) => [
    h("a.mono", { href: project.link("rules", { rule: row.name }) }, row.name),
    flagsOf(row).map(({ kind, reason }) => [" ", h("span.tag.warn", { title: reason }, kind)]),
  ];
  const columns = [
    textColumn("Rule", nameOf, link),
    textColumn("Kind", (row) => KINDS[row.kind]),
    ...figureColumns(project, RULE_FIGURES, nameOf, (row) => ({ lf: row.name })),
    {
      title: "Precision",
      help: "On reviews",
      value: (row) => row.precision.value ?? -1,
      cell: (row) => precisionCell(project, row),
    },
  ];
  return table(columns, rows, order, 15);
}

function precisionCell(project, { name, precision }) {
  if (!precision.total) return "–";
  return [
    opener(project, percent(precision.value, 0), `Errors: ${name}`, { figure: "wrong", lf: name }),
    h("span.help", { title: interval(precision) }, ` of ${precision.total}`),
  ];
}

export function pairTable(project, { conflicts }, order) {
  if (!conflicts.length) return empty("No conflicts", "No message has votes for two intents.");
  const nameOf = ({ intents }) => intents.join(" and ");
  const columns = [
    textColumn("Intents", nameOf, ({ intents }) => h("span.row.wrap", tags(intents))),
    ...figureColumns(project, PAIR_FIGURES, nameOf, ({ intents }) => ({ intents })),
  ];
  return table(columns, conflicts, order, 10);
}

export function gapTable(project, { uncovered }, order) {
  if (!uncovered.length) {
    return empty("No common phrase", "What is left uncovered has little in common.");
  }
  const cell = ({ phrase, messages }) => {
    const title = `Not covered, with “${phrase}”`;
    return opener(project, number(messages), title, { figure: "uncovered", phrase });
  };
  const columns = [
    textColumn("Phrase", (row) => row.phrase),
    { title: "Messages", value: (row) => row.messages, cell },
  ];
  return table(columns, uncovered, order, 10);
}
