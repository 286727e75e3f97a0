/* The messages chosen in a list, which can become an intent or a rule by meaning. */

import { choice, field, fill, h } from "../dom.js";
import { Draft } from "../editor/draft.js";
import { counted, number } from "../format.js";
import { changeIntents } from "../intents/actions.js";
import { OTHER } from "../project.js";
import { ask, closeDialogs } from "./dialogs.js";
import { action } from "./states.js";

const MOST_CHOSEN = 2000;

/** With no box ticked, it stands for the whole list. */
export class Selection {
  footer = h("footer.row", { hidden: true });
  #ticked = new Set();
  #total = 0;

  constructor(project, fetchPage) {
    this.project = project;
    this.fetchPage = fetchPage;
  }

  box(id) {
    const onchange = ({ target }) => {
      this.#ticked[target.checked ? "add" : "delete"](id);
      this.offer(this.#total);
    };
    return h("input", { type: "checkbox", ariaLabel: "Choose this message", onchange });
  }

  offer(total) {
    this.#total = total;
    const all = total > MOST_CHOSEN ? `the first ${number(MOST_CHOSEN)}` : `all ${number(total)}`;
    fill(
      this.footer,
      h("span.muted.grow", `With ${this.#ticked.size ? `the ${this.#ticked.size} ticked` : all}:`),
      action("button", "Make an intent", async () => this.#makeIntent(await this.#ids())),
      action("button", "Make a rule by meaning", async () => this.#makeRule(await this.#ids())),
    ).hidden = false;
  }

  async #ids() {
    if (this.#ticked.size) return [...this.#ticked];
    const { messages } = await this.fetchPage({ limit: MOST_CHOSEN, offset: 0 });
    return messages.map((message) => message.id);
  }

  #makeIntent(ids) {
    const name = h("input", { required: true });
    const help = `Its rules are written from ${counted(ids.length, "message")}.`;
    ask(
      "New intent from these messages",
      field("Name", name, help),
      "Make the intent",
      async () => {
        await changeIntents(this.project, "from-messages", { name: name.value, ids });
        closeDialogs();
      },
    );
  }

  async #makeRule(ids) {
    const { intents } = await this.project.kept("intents");
    const offered = [...intents.toSorted((a, b) => a.name.localeCompare(b.name)), OTHER];
    const options = [["", "Choose…"], ...offered.map(({ name }, at) => [at, name])];
    const chosen = choice(options, "", { required: true });
    const help = "A few of the messages become the rule's examples. You see it before it is saved.";
    ask(
      "New rule by meaning",
      field("For the intent", chosen, help),
      "Open in the editor",
      async () => {
        const intent = offered[chosen.value];
        const spec = await this.project.post("rules/like", { intent: intent.id, ids });
        const { revisions } = await this.project.kept("rules");
        const draft = new Draft(this.project, intent, null, revisions[intent.id]);
        draft.set({ ...spec, kind: "neighbours" });
        const before = location.hash;
        location.hash = this.project.link("rules", { intent: intent.id, rule: "new" });
        // An editor that is open at this address holds the draft from before.
        if (location.hash === before) location.reload();
      },
    );
  }
}
