/* The history, and the difference between two versions. */

import { arrowKeys, choice, fill, h } from "../dom.js";
import { counted, moment, number, percent, sentence } from "../format.js";
import { moves, sourceDiffs } from "../parts/changes.js";
import { ask } from "../parts/dialogs.js";
import { pageHead, tile } from "../parts/layout.js";
import { empty, failure, load, notice } from "../parts/states.js";

export default function versions(project) {
  const [list, panel, trouble] = [
    arrowKeys(h("ol.card.history"), "a"),
    h("div.card.stack"),
    h("div"),
  ];
  const head = pageHead(
    "Versions",
    "Each change to the rules, intents or reviews is labelled and kept.",
  );

  function item(row, isChosen) {
    const link = {
      href: project.link("versions", { to: row.version }),
      ariaCurrent: isChosen ? "true" : null,
    };
    const about = `${moment(row.created)} · ${counted(row.lfs, "rule")} · ${percent(row.coverage)} covered`;
    return h(
      "li",
      h(
        "a",
        link,
        h("b.number", row.version),
        h("span.grow", h("bdi", title(row)), h("span.help", about)),
      ),
    );
  }

  function restore({ version }) {
    const text =
      "Its rules and intents come back. The present state is kept as a version, and examples and reviews all stay.";
    ask(`Restore version ${version}`, h("p", text), "Restore", async () => {
      const done = await project.change("restore", { version });
      notice(`Restored version ${version}. What you had before is version ${done.saved}.`);
      if (panel.isConnected) location.hash = project.link("versions");
    });
  }

  async function comparison(history, row, from) {
    const others = history
      .filter((each) => each !== row)
      .map(({ version }) => [version, `version ${version}`]);
    const onchange = ({ target }) =>
      (location.hash = project.link("versions", { from: target.value, to: row.version }));
    const header = h(
      "header.row",
      h("h2", `Version ${row.version}`),
      others.length > 0 && [
        h("span.muted", "against"),
        choice(others.reverse(), from, { ariaLabel: "Compare with", onchange }),
      ],
      h("span.grow"),
      row !== history.at(-1) &&
        h("button", { onclick: () => restore(row) }, "Restore this version"),
    );
    if (!from)
      return [header, empty("The first version", "Later ones show here what they changed.")];
    return [
      header,
      difference(project, await project.kept(`diff?first=${from}&second=${row.version}`)),
    ];
  }

  async function draw(query) {
    project.labelled().catch((error) => fill(trouble, failure(error)));
    const history = await project.kept("history");
    if (!history.length)
      return empty("No versions yet", "The first labels make the first version.");
    const row = history.find(({ version }) => String(version) === query.to) ?? history.at(-1);
    const hadFocus = list.contains(document.activeElement);
    fill(
      list,
      history.toReversed().map((each) => item(each, each === row)),
    );
    if (hadFocus) list.querySelector("[aria-current]").focus();
    return comparison(history, row, Number(query.from) || row.version - 1);
  }

  function show(query) {
    fill(trouble);
    load(panel, () => draw(query));
  }

  return { element: h("div.page", head, trouble, h("div.versions", list, panel)), show };
}

function title({ version, note, changed_files: files }) {
  if (note) return sentence(note);
  if (version === 1) return "First labels";
  if (!files.length) return "New messages, examples or reviews";
  return `Changed ${files.length > 2 ? counted(files.length, "file") : files.join(" and ")}`;
}

function difference(project, { before, after, changed, intents, files, moves: moved }) {
  const shift = (key) => `${percent(before[key])} → ${percent(after[key])}`;
  const section = (name, content) => h("section", h("h3", name), content);
  return [
    h(
      "div.tiles",
      tile("Labels changed", number(changed), `of ${counted(after.messages, "message")}`),
      tile("Coverage", shift("coverage"), "have a vote"),
      after.reviewed > 0 &&
        tile(
          "Right on reviews",
          shift("accuracy"),
          `${after.reviewed} reviewed, ${after.held_out} of them held out`,
        ),
    ),
    intents.length > 0 &&
      section(
        "Intents",
        h(
          "ul",
          intents.map((line) => h("li", h("bdi", sentence(line)))),
        ),
      ),
    moved.length > 0 && section("Labels", moves(project, moved)),
    section("Source", files.length ? sourceDiffs(files) : h("p.muted", "The rules are the same.")),
  ];
}
