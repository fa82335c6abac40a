"use strict";
// Line charts with a logarithmic x axis, and a readout that follows the pointer.

const WIDTH = 520, HEIGHT = 210, LEFT = 48, RIGHT = 504, TOP = 10, BOTTOM = 184;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// An axis has ticks, a label for each, and a value's place between 0 and 1.
function logAxis(lowest, highest) {
  const first = Math.floor(Math.log10(lowest));
  const last = Math.max(Math.ceil(Math.log10(highest)), first + 1);
  const ticks = Array.from({ length: last - first + 1 }, (_, step) => 10 ** (first + step));
  return { ticks, label: compact, place: value => (Math.log10(value) - first) / (last - first) };
}

const shareAxis = {
  ticks: [0, 0.25, 0.5, 0.75, 1],
  label: value => `${value * 100}%`,
  place: value => value,
};

function lineChart(points, yAxis, describe, startAt) {
  const xAxis = logAxis(points[0][0], points.at(-1)[0]);
  const x = value => LEFT + xAxis.place(value) * (RIGHT - LEFT);
  const y = value => BOTTOM - yAxis.place(value) * (BOTTOM - TOP);
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" });
  for (const tick of xAxis.ticks) {
    svg.append(
      shape("line", { class: "grid", x1: x(tick), x2: x(tick), y1: TOP, y2: BOTTOM }),
      shape("text", { x: x(tick), y: HEIGHT - 8, "text-anchor": "middle" }, xAxis.label(tick)));
  }
  for (const tick of yAxis.ticks) {
    svg.append(
      shape("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: y(tick), y2: y(tick) }),
      shape("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, yAxis.label(tick)));
  }
  const dot = shape("circle", { r: 4.5 }), readout = document.createElement("div");
  const line = points.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");
  svg.append(shape("polyline", { class: "curve", points: line }), dot);

  function pointAt(target) {
    const distance = point => Math.abs(x(point[0]) - target);
    const nearest = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    dot.setAttribute("cx", x(nearest[0]));
    dot.setAttribute("cy", y(nearest[1]));
    readout.textContent = describe(...nearest);
    svg.setAttribute("aria-label", readout.textContent);
  }
  svg.addEventListener("pointermove", event => {
    const box = svg.getBoundingClientRect();
    pointAt(((event.clientX - box.left) * WIDTH) / box.width);
  });
  pointAt(x(startAt));
  return [svg, readout];
}
