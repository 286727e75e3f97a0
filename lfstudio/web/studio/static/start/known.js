/* What the user knows of the intents already: their names, or a file of examples. */

import { field, h, lines } from "../dom.js";
import { columnChoice, filePicker, sampleTable } from "./file.js";

const EXAMPLES = {
  label: "Examples",
  prompt: "Choose a file of examples, or drop it here",
  help: "Texts with their intents. Five an intent are a good start.",
  isOptional: true,
};

/** `values()` resolves to a run's `names` and `examples`. It waits for an upload on its way. */
export function knownIntents() {
  const names = h("textarea", { rows: 4, placeholder: "lost baggage\nflight delay\nrefund" });
  const picker = filePicker(EXAMPLES, exampleColumns);
  const help = h("span.help", "Optional. Without them, they are discovered.");
  return {
    element: [
      h("h2", "Do you know your intents already? ", help),
      field("Intent names", names, "One a line."),
      picker.element,
    ],
    values: async () => ({ names: lines(names), examples: (await picker.described())?.values() }),
  };
}

function exampleColumns({ id, preview }) {
  const text = columnChoice(preview, "Let lfstudio find it");
  const label = columnChoice(preview, "Let lfstudio find it");
  return {
    element: [
      sampleTable(preview, text),
      h("div.columns", field("Example column", text), field("Intent column", label)),
    ],
    values: () => ({
      upload: id,
      text_column: text.value || null,
      label_column: label.value || null,
    }),
  };
}
