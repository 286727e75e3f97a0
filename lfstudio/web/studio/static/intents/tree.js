/* The list of intents, by theme or in pickup order, with the proposals under it. */

import { arrowKeys, bar, choice, fill, h } from "../dom.js";
import { counted, holds, percent } from "../format.js";
import { sampleList } from "../parts/messages.js";
import { action, empty } from "../parts/states.js";
import { changeIntents } from "./actions.js";

const ORDERS = [
  ["theme", "By theme"],
  ["size", "By size"],
  ["pickup", "In pickup order"],
];

/** `onTick` gets the names of the ticked intents. */
export function tree(project, onTick) {
  const filter = h("input.grow", {
    placeholder: "Find an intent",
    ariaLabel: "Find an intent",
    oninput: draw,
  });
  const order = choice(ORDERS, "theme", { ariaLabel: "Order", onchange: draw });
  const list = arrowKeys(h("div.tree"), "a, summary");
  const closed = new Set();
  let [taxonomy, chosen, ticked, pickup] = [null, null, new Set(), new Map()];

  function row(intent) {
    const { id, name, share, messages, flag, urgent } = intent;
    const onchange = ({ target }) => {
      ticked[target.checked ? "add" : "delete"](name);
      onTick([...ticked]);
    };
    const href = project.link("intents", intent === chosen ? {} : { intent: id });
    const step = order.value === "pickup" && pickup.get(name);
    return h(
      "li",
      h("input", {
        type: "checkbox",
        ariaLabel: `Tick ${name}`,
        checked: ticked.has(name),
        onchange,
      }),
      h(
        "a",
        {
          href,
          title: `${name}: ${counted(messages ?? 0, "message")}`,
          ariaCurrent: intent === chosen ? "true" : null,
        },
        step && h("span.help.number", step.place),
        h("bdi.cut.grow", name),
        urgent && h("span.tag.bad", "urgent"),
        flag && h("span.tag.warn", { title: flag }, "check"),
        bar(step ? step.cumulative : share / taxonomy.intents[0].share),
        h("span.number", step ? `+${percent(step.adds)}` : percent(share)),
      ),
    );
  }

  function theme([name, members]) {
    const ontoggle = ({ target }) => closed[target.open ? "delete" : "add"](name);
    const summary = h(
      "summary",
      h("bdi.cut.grow", name || "No theme"),
      h("span.number", percent(total(members))),
    );
    return h("details", { open: !closed.has(name), ontoggle }, summary, h("ul", members.map(row)));
  }

  function groups(intents) {
    const place = ({ name }) => pickup.get(name)?.place ?? Infinity;
    if (order.value === "pickup") {
      const help = h(
        "p.help.count",
        "The order that covers most messages soonest, and what each adds.",
      );
      return [help, h("ul", intents.toSorted((a, b) => place(a) - place(b)).map(row))];
    }
    if (order.value === "size" || !intents.some((each) => each.theme))
      return h("ul", intents.map(row));
    return [...Map.groupBy(intents, (each) => each.theme)]
      .sort((a, b) => total(b[1]) - total(a[1]))
      .map(theme);
  }

  function draw() {
    const intents = taxonomy.intents.filter(({ name, theme }) =>
      holds(`${name} ${theme}`, filter.value),
    );
    const hadFocus = list.contains(document.activeElement);
    const proposed = taxonomy.proposals.map((each) => proposal(project, each));
    fill(
      list,
      intents.length ? groups(intents) : empty("No intent has that name"),
      proposed.length > 0 && [h("h3", "Proposed: found outside your intents"), proposed],
    );
    if (hadFocus) list.querySelector("[aria-current]")?.focus();
  }

  async function loadPickup() {
    const { intents } = await project.figures("analysis");
    pickup = new Map(intents.map((each, at) => [each.name, { ...each, place: at + 1 }]));
    if (order.value === "pickup") draw();
  }

  return {
    element: [h("div.row.tools", filter, order), list],
    show(newTaxonomy, newChosen) {
      [taxonomy, chosen] = [newTaxonomy, newChosen];
      ticked = new Set(
        [...ticked].filter((name) => taxonomy.intents.some((each) => each.name === name)),
      );
      onTick([...ticked]);
      draw();
      loadPickup().catch(() => {}); // The panel beside the list reports the same failure.
    },
  };
}

const total = (intents) => intents.reduce((sum, { share }) => sum + share, 0);

function proposal(project, { name, messages, samples }) {
  const adopt = action("button.small", "Adopt", () =>
    changeIntents(project, "adopt", { names: [name] }),
  );
  return h(
    "details.proposal",
    h("summary", h("bdi.cut.grow", name), h("span.help", counted(messages, "message"))),
    sampleList(project, samples),
    h("p", adopt),
  );
}
