"use strict";
/* Brings the report to life: draws each chart from the data inside it, and sorts and filters. */

const DRAW = {
  pickup: (element, { names, shares }) =>
    drawPickup(element, names.map((name, at) => ({ name, cumulative: shares[at] }))),
  cloud: drawCloud,
  clusters: drawClusterCurve,
  topics: drawTopics,
  map: drawMapCard,
};

function drawMapCard(card, { points, colourings }) {
  const [colouring, highlight] = card.querySelectorAll("select");
  colouring.onchange = () => {
    const colours = colourings[colouring.value] ?? { names: [], intent: points.x.map(() => -1) };
    const map = drawMap(card.querySelector(".map"), { ...points, ...colours });
    const names = [...colours.names].sort(new Intl.Collator("en", { numeric: true }).compare);
    highlight.replaceChildren(new Option("Show all", ""), ...names.map((name) => new Option(name, name)));
    highlight.onchange = () => map.highlight(highlight.value);
  };
  colouring.onchange();
}

for (const holder of document.querySelectorAll("script[data-draw]")) {
  DRAW[holder.dataset.draw](holder.parentElement, JSON.parse(holder.textContent));
}

for (const button of document.querySelectorAll("th button")) {
  button.onclick = () => {
    const header = button.parentElement;
    const body = header.closest("table").tBodies[0];
    const numeric = header.classList.contains("number");
    const descending = header.ariaSort ? header.ariaSort === "ascending" : numeric;
    const cell = (row) => row.cells[header.cellIndex];
    const order = numeric
      ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
      : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent);
    const rows = [...body.rows].sort((a, b) => (descending ? order(b, a) : order(a, b)));
    body.replaceChildren();
    body.append(...rows);
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = descending ? "descending" : "ascending";
  };
}

for (const input of document.querySelectorAll("input[data-filter]")) {
  input.oninput = () => {
    for (const row of document.getElementById(input.dataset.filter).tBodies[0].rows) {
      row.hidden = !row.textContent.toLowerCase().includes(input.value.trim().toLowerCase());
    }
  };
}
