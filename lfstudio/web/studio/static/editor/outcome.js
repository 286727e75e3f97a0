/* What the last save did, with the way back. */

import { h } from "../dom.js";
import { counted, percent } from "../format.js";
import { moves, sourceDiffs } from "../parts/changes.js";
import { drawer } from "../parts/dialogs.js";
import { action } from "../parts/states.js";

const VERBS = { save: "Saved", delete: "Deleted", undo: "Took back the change to" };

export function outcome(project, { verb, name, diff }, onUndone) {
  const { before, after, changed } = diff;
  const undo = async () => {
    const undone = await project.change("rules/undo", { name, version: after.version });
    onUndone({ verb: "undo", ...undone });
  };
  const details = () => {
    const labels = changed > 0 && [h("h3", "Labels"), moves(project, diff.moves)];
    const body = h("div.stack", labels, h("h3", "Source"), sourceDiffs(diff.files));
    drawer(`What version ${after.version} changed`, body);
  };
  const coverage = `coverage ${percent(before.coverage)} → ${percent(after.coverage)}`;
  const accuracy =
    after.reviewed > 0 &&
    `, right on reviews ${percent(before.accuracy)} → ${percent(after.accuracy)}`;
  const element = h(
    "div.outcome.row",
    { role: "status" },
    h(
      "p.grow",
      h("b", `${VERBS[verb]} ${name}`),
      ` in version ${after.version}: ${counted(changed, "label")} changed, ${coverage}`,
      accuracy,
    ),
    h("button.small", { onclick: details }, "See what changed"),
    verb !== "undo" && after.version > before.version && action("button.small", "Undo", undo),
    h("button.icon", { ariaLabel: "Close", onclick: () => element.remove() }, "×"),
  );
  return element;
}
