/* The map of messages. A loop drawn around some opens them. */

import { h } from "../dom.js";
import { openMessages } from "../parts/messages.js";
import { load } from "../parts/states.js";

export function messageMap(project) {
  const holder = h("div.map-holder");
  const help = h(
    "p.help",
    "Similar messages lie close together. Draw a loop around some to make an intent or a rule of them.",
  );
  let drawn = null;

  function openChosen(data, places) {
    if (!places.length) return;
    const intentOf = new Map(
      places.map((at) => [data.id[at], data.names[data.intent[at]] ?? null]),
    );
    const ids = [...intentOf.keys()];
    openMessages(project, "Chosen on the map", async ({ limit, offset }) => {
      const { messages } = await project.post("messages-by-id", {
        ids: ids.slice(offset, offset + limit),
      });
      return {
        total: ids.length,
        messages: messages.map((each) => ({ ...each, intent: intentOf.get(each.id) })),
      };
    });
  }

  async function draw(name) {
    const data = await project.figures("map");
    if (drawn?.data !== data) {
      const element = h("div");
      drawn = {
        data,
        element,
        ...drawMap(element, data, { onSelect: (places) => openChosen(data, places) }),
      };
    }
    drawn.highlight(name ?? "");
    return drawn.element;
  }

  return {
    element: h("div.card.atlas", holder, help),
    show: (name) => load(holder, () => draw(name), "Laying out the map…"),
  };
}
