/* Changing the taxonomy, and the dialogs that ask how. */

import { field, h, lines } from "../dom.js";
import { sentence } from "../format.js";
import { changeLink } from "../parts/changes.js";
import { ask } from "../parts/dialogs.js";
import { notice } from "../parts/states.js";
import { tags } from "../parts/text.js";

const WAY_BACK = "“Versions” can bring the present state back.";

export async function changeIntents(project, verb, body) {
  const { note, labels, intents } = await project.change(`intents/${verb}`, body);
  notice(`${sentence(note)}.`, labels && changeLink(project, labels.version));
  return intents;
}

const named = (names) => h("p.row.wrap", tags(names));

function details({ name = "", description = "", theme = "", urgent = false }) {
  const inputs = {
    name: h("input", { required: true, value: name }),
    description: h("textarea", { rows: 2, value: description }),
    theme: h("input", { value: theme }),
    urgent: h("input", { type: "checkbox", checked: urgent }),
  };
  return {
    fields: [
      field("Name", inputs.name),
      field("Description", inputs.description, "Reviewers see it."),
      field("Theme", inputs.theme),
      h("label.row", inputs.urgent, "Urgent: better to flag one too many than to miss one"),
    ],
    values: () => ({
      name: inputs.name.value,
      description: inputs.description.value,
      theme: inputs.theme.value,
      urgent: inputs.urgent.checked,
    }),
  };
}

export function addIntent(project) {
  const { fields, values } = details({});
  const help = h("p.muted", "Its first rules are written from the name and the description.");
  ask("Add an intent", [help, fields], "Add", async () => {
    const [added] = await changeIntents(project, "add", values());
    if (location.hash.startsWith(project.link("intents"))) {
      location.hash = project.link("intents", { intent: added.id });
    }
  });
}

export function edit(project, intent) {
  const { fields, values } = details(intent);
  ask("Rename or describe", fields, "Save", () => {
    const { name, ...rest } = values();
    return changeIntents(project, "edit", { ...rest, name: intent.name, new_name: name });
  });
}

export function merge(project, names) {
  const into = h("input", { required: true, value: names[0] });
  const help = `Rules, examples and reviews all follow. ${WAY_BACK}`;
  const fields = [named(names), field("Name of the merged intent", into, help)];
  ask("Merge intents", fields, "Merge", () =>
    changeIntents(project, "merge", { names, into: into.value }),
  );
}

export function split(project, { name }) {
  const parts = h("input", { type: "number", min: 2, max: 20, value: 2, required: true });
  const names = h("textarea", { rows: 3 });
  const fields = [
    named([name]),
    field("Number of parts", parts, "Its messages are divided by meaning."),
    field("Or the parts' names", names, "One a line. Each goes to the part that it fits best."),
  ];
  ask("Split an intent", fields, "Split", () =>
    changeIntents(project, "split", { name, names: lines(names), parts: parts.valueAsNumber }),
  );
}

export function drop(project, names) {
  const help = h("p.muted", `The messages stay, and the generated rules go. ${WAY_BACK}`);
  const fields = [named(names), help];
  ask("Drop intents", fields, "Drop", () => changeIntents(project, "drop", { names }));
}
