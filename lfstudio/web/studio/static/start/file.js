/* Choosing a file, which is uploaded at once, and a look at its first rows. */

import { upload } from "../api.js";
import { choice, fill, h } from "../dom.js";
import { failure, waiting } from "../parts/states.js";

/**
 * `describe({name, id, preview})` gives an object whose `element` shows under the box.
 * `described()` resolves to that of the present file, or to null without a file.
 */
export function filePicker({ label, prompt, help, isOptional }, describe) {
  const input = h("input", { type: "file", ariaLabel: label });
  const title = h("b", prompt);
  const box = h("label.drop", input, title, h("span.help", help));
  const element = h("div.stack", box);
  let described = null;

  function clear() {
    described = null;
    fill(title, prompt);
    fill(element, box);
  }

  input.onchange = () => {
    const [file] = input.files;
    if (!file) return;
    // Or else the browser would see no change in a file that was mended and is chosen again.
    input.value = "";
    const details = h("div.stack", waiting("Reading the file…"));
    const leave = h("p", h("button.link", { onclick: clear }, "Leave this file out"));
    fill(title, file.name);
    fill(element, box, details, isOptional && leave);
    described = upload(file).then((uploaded) => describe({ name: file.name, ...uploaded }));
    described.then(
      (description) => fill(details, description.element),
      (error) => fill(details, failure(error)),
    );
  };
  return { element, described: async () => described };
}

/** `none` is what the choice of no column is called. */
export function columnChoice({ header }, none, chosen, properties) {
  return choice([["", none], ...header.map((name) => [name, name])], chosen ?? "", properties);
}

/** It marks the column that the `select` has chosen. */
export function sampleTable({ header, rows }, select) {
  const element = h("div.table.sample");
  const cell = (tag, value, at) =>
    h(header[at] === select.value ? `${tag}.chosen` : tag, h("bdi", value));
  const line = (tag, values) => h("tr", values.map((value, at) => cell(tag, value, at)));

  function draw() {
    const body = rows.map((row) => line("td", row));
    return fill(element, h("table", h("thead", line("th", header)), h("tbody", body)));
  }

  select.addEventListener("change", draw);
  return draw();
}
