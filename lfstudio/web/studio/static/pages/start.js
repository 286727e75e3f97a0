/* From a file to a labelled project. With a project's name, it adds messages to that project. */

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, number, percent } from "../format.js";
import { follow } from "../jobs.js";
import { card, pageHead } from "../parts/layout.js";
import { action, failure, notice, waiting } from "../parts/states.js";
import { Project } from "../project.js";
import { filePicker } from "../start/file.js";
import { freeName, messagesForm } from "../start/form.js";
import { knownIntents } from "../start/known.js";

const ABOUT =
  "lfstudio finds what customers ask for, writes rules for it, and labels every message. " +
  "Nothing leaves this machine.";
const MESSAGES = {
  label: "File of messages",
  prompt: "Choose a file of messages, or drop it here",
  help: "CSV, Excel, JSON, Parquet or plain text",
};

export default function start(existing) {
  const status = h("div.run-status");
  const known = knownIntents();
  const picker = filePicker(MESSAGES, describe);
  const sample = action("button.link", "Try the sample of shop messages", async () =>
    run(freeName("demo", await takenNames()), (project) => project.post("demo")),
  );
  const offer = !existing && h("p.muted", "No file at hand? ", sample);
  const inputs = h("div.stack", picker.element, offer);
  // A run that fails may leave its project begun. The next try goes on with that one.
  const tried = new Set();

  async function takenNames() {
    const { projects } = await get("workspace");
    return projects.filter((name) => !tried.has(name));
  }

  async function describe(file) {
    fill(status);
    const options = { existing, taken: await takenNames(), more: known.element };
    const submit = (name, chosen) =>
      run(name, async (project) => project.post("run", { ...chosen, ...(await known.values()) }));
    return { element: messagesForm(file, options, submit) };
  }

  async function run(name, startJob) {
    const project = new Project(name);
    tried.add(name);
    inputs.hidden = true;
    fill(status, waiting());
    try {
      const job = await startJob(project);
      const { imported, labels } = await follow(job, (now) => fill(status, progress(now)));
      notice(summary(imported, labels));
      if (status.isConnected) location.hash = project.link("intents");
    } catch (error) {
      if (!status.isConnected) return notice(error);
      fill(status, failure(error));
      inputs.hidden = false;
      controlNamedIn(error.message, inputs)?.focus();
    }
  }

  const title = existing ? `Add messages to ${existing}` : "New project";
  return h("div.page.narrow.stack", pageHead(title, ABOUT), status, inputs);
}

function controlNamedIn(text, within) {
  const controls = [...within.querySelectorAll("[aria-label]")];
  return controls.find(({ ariaLabel }) => text.includes(`“${ariaLabel}”`));
}

function progress({ title, steps }) {
  const help = h("p.help", "This goes on if you leave the page.");
  return card(title, h("ul.stack.steps", steps.map(stepItem)), help);
}

function stepItem({ title, done, total, ended }) {
  const amount = !ended && total > 0 && [
    h("progress", { max: total, value: done }),
    h("span.help", `${number(done)} of ${number(total)}`),
  ];
  const mark = ended ? h("span.done", "✓") : h("span.spinner");
  return h("li.row", mark, h("span.grow", title), amount);
}

function summary(imported, { messages, intents, labelled }) {
  const skipped = Object.entries(imported?.skipped ?? {}).map(
    ([why, count]) => `${why} (${number(count)})`,
  );
  const left = skipped.length ? ` Left out: ${skipped.join(", ")}.` : "";
  const share = `${percent(labelled / messages, 0)} of ${counted(messages, "message")}`;
  return `Labelled ${share}, with ${counted(intents, "intent")}.${left}`;
}
