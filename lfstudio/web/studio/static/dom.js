/* Building elements. A string always becomes a text node, so nothing is ever read as markup. */

/** `h("button.primary", {onclick}, "Save")`. Children may nest in arrays; empty ones are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (tag === "button") element.type = "button";
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  return Object.assign(fill(element, rest), properties);
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...shown);
  return element;
}

/** A control with its label, and a line of help. */
export function field(label, control, help) {
  control.ariaLabel = label;
  return h("label.field", h("span.label", label), control, help && h("span.help", help));
}

/** `options` are [value, text] pairs. */
export function choice(options, value, properties = {}) {
  const items = options.map(([each, text]) => h("option", { value: each }, text));
  return h("select", { value, ...properties }, items);
}

export const searchBox = (label) =>
  h("input", { type: "search", placeholder: label, ariaLabel: label });

/** The lines of a text area that aren't blank. */
export const lines = (area) => area.value.split("\n").filter((line) => line.trim());

export function bar(share) {
  const filled = h("span");
  filled.style.width = `${100 * (share || 0)}%`;
  return h("span.bar", { ariaHidden: "true" }, filled);
}

/** Runs `work` one call at a time. Of the calls that arrive meanwhile, only the last is made. */
export function latestOnly(work) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      await Promise.resolve(); // One event may ask several times.
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

/** Lets the up and down arrows move the focus among a list's `selector` items. */
export function arrowKeys(list, selector) {
  list.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const items = [...list.querySelectorAll(selector)];
    items[items.indexOf(event.target.closest(selector)) + step]?.focus();
    event.preventDefault();
  });
  return list;
}
