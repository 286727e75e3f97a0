"use strict";
/* The views of what `explore` found. They build on charts.js. */

/* `words` are [word, messages], commonest first. The browser measures them, so any script fits. */
function drawCloud(element, words) {
  const [width, height] = [1000, 340];
  const svg = svgChart(element, width, height, "Word cloud");
  const ruler = document.createElement("canvas").getContext("2d");
  const boxes = [];
  const free = (box) =>
    Math.abs(box.x) + box.w < width / 2 &&
    Math.abs(box.y) + box.h < height / 2 &&
    boxes.every((b) => Math.abs(b.x - box.x) > b.w + box.w || Math.abs(b.y - box.y) > b.h + box.h);
  words.forEach(([word, count], rank) => {
    const size = 9 + 52 * (count / words[0][1]) ** 0.6;
    ruler.font = `600 ${size}px ${getComputedStyle(svg).fontFamily}`;
    const box = { w: ruler.measureText(word).width / 2 + 4, h: size * 0.54 };
    for (let turn = 0; turn < 200; turn += 0.07) {
      box.x = 3 * turn * Math.cos(turn + rank);
      box.y = turn * Math.sin(turn + rank);
      if (!free(box)) continue;
      boxes.push(box);
      const place = { x: width / 2 + box.x, y: height / 2 + box.y + size * 0.3, "font-size": size };
      const text = svgNode(svg, "text", { ...place, class: `word tone-${rank % 3}` }, word);
      svgNode(text, "title", {}, `${count.toLocaleString("en")} messages`);
      break;
    }
  });
}

function drawClusterCurve(element, { curve, field, chosen, note }) {
  const points = curve.map((point) => ({
    x: point.count,
    y: point[field],
    title: `${point.count} clusters: ${point[field]}`,
  }));
  const marked = points.find((point) => point.x === chosen);
  const label = `The ${field} of k-means`;
  drawLine(element, points, { label, xLabel: "Clusters", marked: marked && { ...marked, note } });
}

/* LDAvis: a circle for each topic, and the chosen topic's terms by relevance. */
function drawTopics(element, circles) {
  const [plane, bars, title, slider, weight] = [".plane", ".bars", "h4", "input", "output"].map(
    (selector) => element.querySelector(selector),
  );
  const svg = svgChart(plane, 460, 400, "Topics as circles");
  svg.setAttribute("role", "group");
  svgNode(svg, "line", { x1: 0, x2: 460, y1: 200, y2: 200, class: "grid" });
  svgNode(svg, "line", { x1: 230, x2: 230, y1: 0, y2: 400, class: "grid" });
  const unit = Math.min(100, 44 / Math.sqrt(Math.max(...circles.map((circle) => circle.share))));
  let chosen = 0;
  const nodes = circles.map((circle, at) => {
    const [cx, cy] = [230 + 185 * circle.x, 200 + 155 * circle.y];
    const node = svgNode(svg, "g", { class: "topic", tabindex: 0, role: "button" });
    svgNode(node, "title", {}, circle.name);
    svgNode(node, "circle", { cx, cy, r: unit * Math.sqrt(circle.share) });
    svgNode(node, "text", { x: cx, y: cy + 4 }, at + 1);
    node.onclick = () => show(at);
    node.onkeydown = (event) => event.key === "Enter" && show(at);
    return node;
  });

  function show(at) {
    chosen = at;
    nodes.forEach((node, other) => node.classList.toggle("chosen", other === at));
    title.textContent = `${circles[at].handle}: ${circles[at].name}`;
    weight.value = Number(slider.value).toFixed(1);
    const relevance = ([, within, overall]) => Math.log(within) - (1 - slider.value) * Math.log(overall);
    const terms = [...circles[at].terms].sort((a, b) => relevance(b) - relevance(a)).slice(0, 15);
    const scale = 330 / Math.max(...terms.map(([, , overall]) => overall));
    const chart = svgChart(bars, 460, 330, "The topic's terms");
    terms.forEach(([term, within, overall], rank) => {
      const bar = { x: 124, y: rank * 22 + 2, height: 16, rx: 2 };
      svgNode(chart, "text", { x: 116, y: bar.y + 12, class: "term" }, term);
      svgNode(chart, "rect", { ...bar, width: overall * scale, class: "overall" });
      svgNode(chart, "rect", { ...bar, width: within * scale, class: "dot" });
    });
  }

  slider.oninput = () => show(chosen);
  show(0);
}
