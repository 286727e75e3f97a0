/* The choices for a file of messages. The server's errors name these fields by their labels. */

import { field, h } from "../dom.js";
import { columnChoice, sampleTable } from "./file.js";

const PROJECT_NAME = String.raw`[\p{L}\p{N}][\p{L}\p{N}_\-]{0,63}`;

/** With `existing`, the messages go to that project. `onSubmit` gets a name and the choices. */
export function messagesForm({ name: fileName, id, preview }, { existing, taken, more }, onSubmit) {
  const text = columnChoice(preview, "Choose…", preview.text_column, { required: true });
  const ids = columnChoice(preview, "None", preview.id_column);
  const language = h("input", { placeholder: existing ? "The project's" : "en", maxLength: 8 });
  const name = nameInput(existing ?? freeName(fileName, taken), taken);

  function onsubmit(event) {
    event.preventDefault();
    onSubmit(name.value, {
      messages: id,
      text_column: text.value,
      id_column: ids.value,
      language: language.value.trim() || null,
    });
  }

  const fields = [
    field("Text column", text),
    field("Id column", ids),
    field("Language code", language, "Such as es, or xx for a mix."),
    !existing && field("Project name", name, "Letters, digits, - and _."),
  ];
  return h(
    "form.card.stack",
    { onsubmit },
    sampleTable(preview, text),
    h("div.columns", fields),
    more,
    h("p", h("button.primary", { type: "submit" }, "Label the messages")),
  );
}

function nameInput(value, taken) {
  const input = h("input", { required: true, pattern: PROJECT_NAME, value });
  input.oninput = () =>
    input.setCustomValidity(taken.includes(input.value) ? "There is a project of this name." : "");
  return input;
}

export function freeName(fileName, taken) {
  const [base] = fileName.toLowerCase().split(".");
  const stem = (base.match(/[\p{L}\p{Nd}]+/gu) ?? ["messages"]).join("-").slice(0, 50);
  let name = stem;
  for (let count = 2; taken.includes(name); count++) name = `${stem}-${count}`;
  return name;
}
