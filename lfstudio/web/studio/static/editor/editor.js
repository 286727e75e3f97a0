/* One rule's form beside its preview, and saving it. */

import { fill, h } from "../dom.js";
import { KINDS, counted, number } from "../format.js";
import { openFigure } from "../parts/messages.js";
import { failure, notice } from "../parts/states.js";
import { Draft } from "./draft.js";
import { focusText, form } from "./form.js";
import { Preview } from "./preview.js";

export class Editor {
  isFinished = false;
  #wasRefused = false; // the conflict's note is drawn again at each refresh, and must still say so
  #alert = h("div");
  #effect = h("span.help.grow");
  #fields = h("fieldset");
  #save = h("button.primary", { onclick: () => this.save(), title: "Ctrl+S" }, "Save");
  #discard = h("button", { onclick: () => this.#finish() }, "Discard");

  /** `row` is null for a new rule. `onDone` gets what a save did, or nothing after a discard. */
  constructor(project, intent, row, revision, onDone) {
    Object.assign(this, { project, onDone, revision });
    this.draft = new Draft(project, intent, row, revision);
    this.preview = new Preview(project, this.draft, (whole) => this.#showEffect(whole));
    const remove = row && h("button.link.danger", { onclick: () => this.#delete() }, "Delete");
    fill(
      this.#fields,
      h(
        "div.form-body",
        heading(project, intent, row, remove),
        form(project, this.draft, this.preview),
      ),
      h("footer", this.#alert, h("div.row", this.#effect, this.#discard, this.#save)),
    );
    this.element = h("div.editor", this.#fields, this.preview.element);
    this.draft.addEventListener("input", () => this.#showButtons());
    this.#showButtons();
    this.refresh(revision);
  }

  focus() {
    focusText(this.#fields);
  }

  /** The project has changed, and the rule's module is now at this revision. */
  refresh(revision) {
    this.revision = revision;
    if (revision !== this.draft.revision && !this.#fields.disabled) this.#showConflict();
    this.preview.update();
  }

  async save() {
    if (this.#save.disabled || this.#fields.disabled) return;
    const { rule, name, revision } = this.draft;
    await this.#change("save", { rule, name, revision });
  }

  async #delete() {
    await this.#change("delete", { name: this.draft.name, revision: this.draft.revision });
  }

  async #change(verb, body) {
    this.#fields.disabled = true;
    fill(this.#alert);
    fill(this.#save, h("span.spinner"), "Labeling…");
    try {
      this.#finish({ verb, ...(await this.project.change(`rules/${verb}`, body)) });
    } catch (error) {
      this.#wasRefused = error.isConflict;
      // With no input to keep, the editor opens afresh on the changed file, and its alert is gone.
      const isReplaced = error.isConflict && !this.draft.isChanged;
      if (isReplaced || !this.element.isConnected) notice(error);
      else if (error.isConflict) this.#showConflict();
      else fill(this.#alert, failure(error));
      this.#fields.disabled = false;
      fill(this.#save, "Save");
    }
  }

  #finish(saved) {
    this.draft.discard();
    this.isFinished = true;
    this.onDone(saved);
  }

  #showConflict() {
    const keepMine = () => {
      this.draft.revision = this.revision;
      this.save();
    };
    const outcome = this.#wasRefused ? "Nothing was saved." : "";
    const text = `This rule's file was changed elsewhere. ${outcome} Your input is still here.`;
    const mine = this.draft.name ? "Save my rule over it" : "Add my rule to it";
    const choices = h(
      "p.row",
      h("button.small", { onclick: keepMine }, mine),
      h("button.small", { onclick: () => this.#finish() }, "Drop my input"),
    );
    fill(this.#alert, h("div.note.warn", { role: "alert" }, h("p", text), choices));
  }

  #showButtons() {
    this.#discard.disabled = !this.draft.isChanged;
    this.#save.disabled = !this.draft.isChanged || !this.draft.rule;
  }

  #showEffect(whole) {
    if (!whole || !this.draft.isChanged) return fill(this.#effect);
    if (!this.draft.name)
      return fill(this.#effect, `Votes on ${counted(whole.matches, "message")}`);
    const moved = `Gains ${number(whole.gained)}, loses ${counted(whole.lost, "message")}`;
    return fill(
      this.#effect,
      h("button.link", { onclick: () => this.preview.turnTo("changed") }, moved),
    );
  }
}

export function heading(project, intent, row, extra) {
  const origin = row?.generated ? "generated" : "yours";
  const about = row ? `${KINDS[row.kind]} · ${origin} · ${row.file}, line ${row.line}` : "New rule";
  const onclick = () =>
    openFigure(project, intent.name, { figure: "labelled", intents: [intent.name] });
  const messages =
    intent.messages > 0 && h("button.link", { onclick }, counted(intent.messages, "message"));
  return h(
    "header",
    h("div.row", h("h1.grow", h("bdi", intent.name)), messages),
    h("p.row", h("span.help.grow", about), extra),
  );
}
