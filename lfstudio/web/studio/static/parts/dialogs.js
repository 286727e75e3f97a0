/* Dialogs. The browser's own give focus handling and Escape. */

import { fill, h } from "../dom.js";
import { failure, waiting } from "./states.js";

function show(dialog, title, ...content) {
  const close = h("button.icon", { ariaLabel: "Close", onclick: () => dialog.close() }, "×");
  fill(dialog, h("header", h("h2", title), close), content);
  dialog.ariaLabel = title;
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A panel at the right edge, for reading. A click beside it closes it. */
export function drawer(title, body, footer) {
  const dialog = h("dialog.drawer");
  dialog.onclick = ({ target }) => {
    if (target === dialog) dialog.close();
  };
  return show(dialog, title, h("div.body", body), footer);
}

/** A short form. If `submit` fails, the error shows and the input stays. */
export function ask(title, fields, verb, submit) {
  const status = h("div");
  const confirm = h("button.primary", { type: "submit" }, verb);
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  const form = h("form.stack", fields, status, h("footer.row", cancel, confirm));
  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    cancel.textContent = "Hide";
    fill(status, waiting("Working. You can hide this and go on."));
    try {
      await submit();
      dialog.close();
    } catch (error) {
      fill(status, failure(error));
      confirm.disabled = false;
      cancel.textContent = "Cancel";
      if (!dialog.open) show(dialog, title, form);
    }
  };
  const dialog = show(h("dialog.form"), title, form);
  (form.querySelector("input, select, textarea") ?? confirm).focus();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
