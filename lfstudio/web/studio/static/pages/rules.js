/* The rule editor's page. Its address names an intent's id, a rule, or both. */

import { fill, h, latestOnly } from "../dom.js";
import { Editor, heading } from "../editor/editor.js";
import { outcome } from "../editor/outcome.js";
import { rail } from "../editor/rail.js";
import { KINDS } from "../format.js";
import { openFigure } from "../parts/messages.js";
import { empty, failure, waiting } from "../parts/states.js";
import { OTHER } from "../project.js";

const PLAIN = { id: null, name: "Python functions" };

export default function rules(project) {
  const side = rail(project);
  const [trouble, last, work] = [h("div"), h("div"), h("div.work", waiting())];
  const element = h("div.rules", side.element, h("div.column", trouble, last, work));
  let [query, editor, editorAddress] = [{}, null, null];

  const draw = latestOnly(async () => {
    try {
      open(...(await Promise.all([project.kept("rules"), project.kept("intents")])));
      fill(trouble);
    } catch (error) {
      fill(trouble, failure(error, draw));
      if (!editor) fill(work);
    }
  });

  function open(list, taxonomy) {
    if (!element.isConnected) return;
    const intents = withRules(taxonomy.intents, list.rules);
    const named = list.rules.find(({ name }) => name === query.rule);
    const wanted = String(named ? named.intent : query.intent);
    const intent = intents.find(({ id }) => String(id) === wanted) ?? intents[0];
    const isOpen = editor && editorAddress === location.hash;
    if (isOpen && editor.draft.isChanged) {
      const row = list.rules.find(({ name }) => name === editor.draft.name);
      side.show(intents, intent, row);
      return editor.refresh(row?.revision ?? list.revisions[editor.draft.intent]);
    }
    const row = query.rule === "new" ? null : (named ?? intent.rules[0] ?? null);
    const revision = row?.revision ?? list.revisions[intent.id];
    side.show(intents, intent, row);
    if (isOpen && editor.revision === revision) return editor.refresh(revision);
    editor = row && !row.spec ? null : new Editor(project, intent, row, revision, done);
    if (!editor) return fill(work, asCode(project, intent, row, list.folder));
    // A change of the labels reorders the intents, which must not move the editor to another.
    query = { intent: intent.id, rule: row?.name ?? "new" };
    history.replaceState(null, "", project.link("rules", query));
    editorAddress = location.hash;
    fill(work, editor.element);
    if (!document.querySelector("dialog[open]")) editor.focus();
  }

  /** After a save, the editor opens afresh on what was saved, unless the user has gone on. */
  function done(saved) {
    if (saved) fill(last, outcome(project, saved, done));
    const isWanted = editor?.isFinished || (saved.verb === "undo" && !editor?.draft.isChanged);
    if (!isWanted) return;
    if (saved) query.rule = saved.name;
    editor = null;
    draw();
  }

  function saveKey(event) {
    if (!element.isConnected) return removeEventListener("keydown", saveKey);
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    editor?.save();
  }

  addEventListener("keydown", saveKey);
  return {
    element,
    show(wanted) {
      query = wanted;
      draw();
    },
  };
}

function withRules(intents, all) {
  const place = ({ kind }) => Object.keys(KINDS).indexOf(kind);
  const byIntent = Map.groupBy(
    all.toSorted((a, b) => place(a) - place(b)),
    (row) => row.intent,
  );
  const groups = [...intents, OTHER, ...(byIntent.has(null) ? [PLAIN] : [])];
  return groups.map((intent) => ({ ...intent, rules: byIntent.get(intent.id) ?? [] }));
}

function asCode(project, intent, row, folder) {
  const onclick = () => openFigure(project, row.name, { figure: "covered", lf: row.name });
  const text = `Change it in a text editor: ${folder}/${row.file}. The studio notices when you save.`;
  const messages = h("button", { onclick }, "See its messages");
  return h(
    "div.page",
    heading(project, intent, row),
    empty(`${row.name} is written in Python`, text, messages),
  );
}
