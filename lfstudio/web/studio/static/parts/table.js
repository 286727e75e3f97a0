/* A table that sorts by any column and shows its rows a screenful at a time. */

import { fill, h } from "../dom.js";
import { number } from "../format.js";

export function textColumn(title, value, cell = (row) => h("bdi", value(row))) {
  return { title, value, cell, isText: true };
}

/** `columns` are {title, help, value(row), cell(row), isText}. `order` is {by, descending}. */
export function table(columns, rows, order, pageSize) {
  const element = h("div.table");
  let shown = pageSize;

  function compare(a, b) {
    const { value, isText } = columns[order.by];
    const rising = isText ? value(a).localeCompare(value(b)) : value(a) - value(b);
    return order.descending ? -rising : rising;
  }

  function heading({ title, help = "", isText }, at) {
    const onclick = () => {
      Object.assign(order, { descending: order.by === at ? !order.descending : !isText, by: at });
      draw();
      element.querySelectorAll("th button")[at].focus();
    };
    const ariaSort = order.by === at ? (order.descending ? "descending" : "ascending") : null;
    return h(
      isText ? "th" : "th.number",
      { ariaSort },
      h("button", { onclick, title: help }, title),
    );
  }

  function showAll() {
    shown = Infinity;
    draw();
  }

  function draw() {
    const cells = (row) =>
      columns.map(({ cell, isText }) => h(isText ? "td" : "td.number", cell(row)));
    const body = rows
      .toSorted(compare)
      .slice(0, shown)
      .map((row) => h("tr", cells(row)));
    const more = h("button", { onclick: showAll }, `Show all ${number(rows.length)}`);
    return fill(
      element,
      h("table", h("thead", h("tr", columns.map(heading))), h("tbody", body)),
      rows.length > shown && h("p.row.centred", more),
    );
  }

  return draw();
}
