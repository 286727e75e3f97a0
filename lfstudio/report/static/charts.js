"use strict";
/* Line charts as inline SVG. Texts go in as text nodes, never as markup. */

function svgNode(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  parent.append(node);
  return node;
}

function svgChart(element, width, height, label) {
  element.replaceChildren();
  const viewBox = `0 0 ${width} ${height}`;
  return svgNode(element, "svg", { viewBox, class: "chart", role: "img", "aria-label": label });
}

/* Round values from `low` or less to `high` or more, at least `finest` apart. */
function roundTicks(low, high, finest) {
  const rough = Math.max((high - low) / 5, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / gap);
  const count = Math.max(1, Math.ceil(high / gap) - first);
  return Array.from({ length: count + 1 }, (_, at) => +((first + at) * gap).toFixed(6));
}

/* `points` are {x, y, title}, in order of x. `marked` is one of them, with a `note`. */
function drawLine(element, points, { label, xLabel, yRange, yText = String, marked }) {
  const [width, height, left, top, bottom] = [520, 280, 44, 12, 236];
  const svg = svgChart(element, width, height, label);
  const ys = yRange ?? points.map((point) => point.y);
  const yTicks = roundTicks(Math.min(...ys), Math.max(...ys), 0.001);
  const xEnd = Math.max(1, points.at(-1).x);
  const x = (value) => left + (value / xEnd) * (width - left - 12);
  const y = (value) => bottom - ((value - yTicks[0]) / (yTicks.at(-1) - yTicks[0])) * (bottom - top);

  for (const tick of yTicks) {
    svgNode(svg, "line", { x1: left, x2: x(xEnd), y1: y(tick), y2: y(tick), class: "grid" });
    svgNode(svg, "text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, yText(tick));
  }
  for (const tick of roundTicks(0, xEnd, 1).filter((value) => value <= xEnd)) {
    svgNode(svg, "text", { x: x(tick), y: bottom + 18, "text-anchor": "middle" }, tick);
  }
  svgNode(svg, "text", { x: x(xEnd / 2), y: height - 4, "text-anchor": "middle" }, xLabel);
  const path = points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ");
  svgNode(svg, "polyline", { points: path, class: "curve" });

  points.forEach((point, at) => {
    if (points.length <= 40) {
      svgNode(svg, "circle", { cx: x(point.x), cy: y(point.y), r: 3, class: "dot" });
    }
    const from = x(((points[at - 1] ?? point).x + point.x) / 2);
    const to = x(((points[at + 1] ?? point).x + point.x) / 2);
    const column = { x: from, y: top, width: to - from, height: bottom - top, class: "column" };
    svgNode(svgNode(svg, "rect", column), "title", {}, point.title);
  });
  if (marked) {
    const at = x(marked.x);
    const side = marked.x > xEnd / 2 ? { x: at - 6, "text-anchor": "end" } : { x: at + 6 };
    svgNode(svg, "line", { x1: at, x2: at, y1: y(marked.y), y2: bottom, class: "mark" });
    svgNode(svg, "text", { ...side, y: bottom - 8, class: "note" }, marked.note);
  }
}

/* `steps` are {name, cumulative} in pickup order, with shares from 0 to 1. */
function drawPickup(element, steps) {
  const percent = (share) => `${Math.round(share * 100)}%`;
  const points = steps.map(({ name, cumulative }, at) => ({
    x: at + 1,
    y: cumulative,
    title: `${at + 1}. ${name}: ${percent(cumulative)} so far`,
  }));
  const half = points.find((point) => point.y >= 0.5);
  drawLine(element, [{ x: 0, y: 0, title: "No intent yet" }, ...points], {
    label: "Share of messages covered as intents are added",
    xLabel: "Intents built",
    yRange: [0, 1],
    yText: percent,
    marked: half && { ...half, note: `The first ${half.x > 1 ? `${half.x} cover` : "covers"} ${percent(half.y)}` },
  });
}
