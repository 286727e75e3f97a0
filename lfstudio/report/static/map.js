"use strict";
/* The map of messages, on a canvas.
 *
 * `data` has `names` (of the intents) and, for each point, `x` and `y` from 0 to 1, `text`, and
 * `intent`: a place in `names`, or -1. Dragging pans. With `onSelect` it draws a lasso instead,
 * which hands over the places of the points inside, and shift-dragging pans.
 * Returns {highlight(name)}, which fades all other intents; an empty name brings them back.
 */
function drawMap(element, data, { onSelect } = {}) {
  const [MARGIN, REACH, MAX_ZOOM] = [28, 14, 32];
  const canvas = document.createElement("canvas");
  const pen = canvas.getContext("2d");
  const tip = Object.assign(document.createElement("div"), { className: "map-tip", hidden: true });
  const buttons = Object.assign(document.createElement("div"), { className: "map-zoom" });
  const token = (name) => getComputedStyle(element).getPropertyValue(name);
  const places = data.x.map((_, place) => place);
  const labels = mapLabels(data);
  const view = { zoom: 1, x: 0.5, y: 0.5, width: 0, height: 0 };
  let chosen = null; // the places that aren't faded, or null for all
  let drag = null;

  const spanX = () => (view.width - 2 * MARGIN) * view.zoom;
  const spanY = () => (view.height - 2 * MARGIN) * view.zoom;
  const left = (place) => view.width / 2 + (data.x[place] - view.x) * spanX();
  const top = (place) => view.height / 2 + (data.y[place] - view.y) * spanY();

  function paint() {
    view.width = canvas.clientWidth;
    view.height = canvas.clientHeight;
    canvas.width = view.width * devicePixelRatio;
    canvas.height = view.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const radius = Math.min(6, (1.5 + 50 / Math.sqrt(places.length + 1)) * view.zoom ** 0.3);
    const grey = token("--faint");
    for (const place of places) {
      pen.globalAlpha = chosen && !chosen.has(place) ? 0.1 : 0.8;
      pen.fillStyle = data.intent[place] < 0 ? grey : intentColour(data.intent[place]);
      pen.beginPath();
      pen.arc(left(place), top(place), radius, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
    paintLabels();
    if (drag?.lasso) {
      Object.assign(pen, { strokeStyle: token("--accent"), lineWidth: 1.5 });
      pen.stroke(drag.lasso);
    }
  }

  /* The largest intents get their names first; zooming in makes room for more. */
  function paintLabels() {
    Object.assign(pen, { font: `600 12px ${token("--font")}`, textAlign: "center", lineWidth: 4 });
    Object.assign(pen, { lineJoin: "round", strokeStyle: token("--surface"), fillStyle: token("--ink") });
    const taken = [];
    for (const { name, place } of labels) {
      const half = pen.measureText(name).width / 2 + 10;
      const [x, y] = [Math.max(half, Math.min(view.width - half, left(place))), top(place) - 8];
      const hidden = (chosen && !chosen.has(place)) || left(place) < 0 || left(place) > view.width;
      const clash = (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 30;
      if (hidden || taken.some(clash)) continue;
      taken.push({ x, y, half });
      pen.strokeText(name, x, y);
      pen.fillText(name, x, y);
    }
  }

  function showTip(x, y) {
    const gap = (place) => Math.hypot(left(place) - x, top(place) - y);
    const [place] = places.filter((at) => gap(at) < REACH).sort((a, b) => gap(a) - gap(b));
    tip.hidden = place === undefined;
    if (tip.hidden) return;
    const name = document.createElement("b");
    name.textContent = data.names[data.intent[place]] ?? "none";
    tip.replaceChildren(name, Object.assign(document.createElement("bdi"), { textContent: data.text[place] }));
    tip.style.left = `${x > view.width / 2 ? x - tip.offsetWidth - REACH : x + REACH}px`;
    tip.style.top = `${y > view.height / 2 ? y - tip.offsetHeight - REACH : y + REACH}px`;
  }

  function zoom(factor, x = view.width / 2, y = view.height / 2) {
    const before = view.zoom;
    view.zoom = Math.max(1, Math.min(MAX_ZOOM, before * factor));
    const growth = view.zoom / before - 1;
    pan((x - view.width / 2) * -growth, (y - view.height / 2) * -growth);
  }

  function pan(dx, dy) {
    const edge = 0.5 / view.zoom;
    view.x = Math.max(edge, Math.min(1 - edge, view.x - dx / spanX()));
    view.y = Math.max(edge, Math.min(1 - edge, view.y - dy / spanY()));
    paint();
  }

  function choose(selected) {
    chosen = selected.length ? new Set(selected) : null;
    paint();
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { lasso: onSelect && !event.shiftKey ? new Path2D() : null };
    drag.lasso?.moveTo(event.offsetX, event.offsetY);
    showTip(event.offsetX, event.offsetY);
  };
  canvas.onpointermove = (event) => {
    if (!drag) return showTip(event.offsetX, event.offsetY);
    tip.hidden = true;
    if (!drag.lasso) return pan(event.movementX, event.movementY);
    drag.lasso.lineTo(event.offsetX, event.offsetY);
    paint();
  };
  canvas.onpointerup = () => {
    const lasso = drag?.lasso;
    drag = null;
    if (!lasso) return;
    pen.resetTransform();
    const inside = places.filter((place) => pen.isPointInPath(lasso, left(place), top(place)));
    choose(inside);
    onSelect(inside);
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.ondblclick = (event) => zoom(2, event.offsetX, event.offsetY);
  for (const [textContent, ariaLabel, factor] of [["+", "Zoom in", 2], ["−", "Zoom out", 0.5]]) {
    const button = { type: "button", textContent, ariaLabel, onclick: () => zoom(factor) };
    buttons.append(Object.assign(document.createElement("button"), button));
  }

  Object.assign(canvas, { role: "img", ariaLabel: "Map of the messages" });
  element.classList.add("map");
  element.replaceChildren(canvas, tip, buttons);
  new ResizeObserver(paint).observe(canvas);
  return { highlight: (name) => choose(places.filter((at) => data.names[data.intent[at]] === name)) };
}

/* Hues a golden angle apart, at three lightnesses, stay distinct for long lists. */
function intentColour(place) {
  return `oklch(${[0.6, 0.72, 0.52][place % 3]} 0.14 ${(250 + place * 137.5) % 360})`;
}

/* Each intent's name, at the point where its messages lie thickest. Largest first. */
function mapLabels(data) {
  const members = data.names.map(() => []);
  data.intent.forEach((intent, place) => members[intent]?.push(place));
  const near = (a, b) => Math.hypot(data.x[a] - data.x[b], data.y[a] - data.y[b]) < 0.05;
  const labels = members.map((all, intent) => {
    const some = all.slice(0, 80);
    const crowds = some.map((a) => some.filter((b) => near(a, b)).length);
    const name = data.names[intent];
    const place = some[crowds.indexOf(Math.max(...crowds))];
    return { name: name.length > 32 ? `${name.slice(0, 31)}…` : name, place, size: all.length };
  });
  return labels.filter((label) => label.size).sort((a, b) => b.size - a.size);
}
