// Line charts with a readout that follows the pointer, a finger or the keys.

const HEIGHT = 210, LEFT = 44, RIGHT_MARGIN = 16, TOP = 10, BOTTOM = 184, NARROWEST = 240;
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

function linearAxis(highest) {
  const unit = 10 ** Math.floor(Math.log10(highest / 4));
  const step = unit * [1, 2, 5, 10].find(factor => 5 * unit * factor >= highest);
  const ticks = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, count) => count * step);
  return { ticks, label: compact, place: value => value / ticks.at(-1) };
}

const shareAxis = {
  ticks: [0, 0.25, 0.5, 0.75, 1],
  label: value => `${value * 100}%`,
  place: value => value,
};

function grid(xAxis, yAxis, x, y) {
  const right = x(xAxis.ticks.at(-1));
  return [
    ...xAxis.ticks.flatMap(tick => [
      shape("line", { class: "grid", x1: x(tick), x2: x(tick), y1: TOP, y2: BOTTOM }),
      shape("text", { x: x(tick), y: HEIGHT - 8, "text-anchor": "middle" }, xAxis.label(tick))]),
    ...yAxis.ticks.flatMap(tick => [
      shape("line", { class: "grid", x1: LEFT, x2: right, y1: y(tick), y2: y(tick) }),
      shape("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, yAxis.label(tick))]),
  ];
}

// Draws at the width of `parent`, so that the labels keep their size on a narrow screen.
function lineChart(parent, { name, points, xAxis = logAxis(points[0][0], points.at(-1)[0]), yAxis, describe, startAt }) {
  let width, chosen;
  const x = value => LEFT + xAxis.place(value) * (width - RIGHT_MARGIN - LEFT);
  const y = value => BOTTOM - yAxis.place(value) * (BOTTOM - TOP);
  const svg = shape("svg", { tabindex: 0, role: "slider", "aria-label": name, "aria-valuemax": points.length - 1 });
  const dot = shape("circle", { r: 4.5 }), readout = document.createElement("div");
  parent.append(svg, readout);

  function draw() {
    width = Math.max(parent.clientWidth, NARROWEST);
    const line = points.map(([across, up]) => `${x(across)},${y(up)}`).join(" ");
    svg.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
    svg.replaceChildren(...grid(xAxis, yAxis, x, y), shape("polyline", { class: "curve", points: line }), dot);
  }
  function choose(index) {
    chosen = index;
    dot.setAttribute("cx", x(points[index][0]));
    dot.setAttribute("cy", y(points[index][1]));
    readout.textContent = describe(...points[index]);
    svg.setAttribute("aria-valuenow", index);
    svg.setAttribute("aria-valuetext", readout.textContent);
  }
  function chooseNearest(target) {
    const distances = points.map(([across]) => Math.abs(x(across) - target));
    choose(distances.indexOf(Math.min(...distances)));
  }
  function follow(event) {
    const box = svg.getBoundingClientRect();
    chooseNearest(((event.clientX - box.left) * width) / box.width);
  }
  svg.addEventListener("pointerdown", follow);
  svg.addEventListener("pointermove", follow);
  svg.addEventListener("keydown", event => stepByKey(event, chosen, points.length, choose));
  addEventListener("resize", () => {
    draw();
    choose(chosen);
  });
  draw();
  chooseNearest(x(startAt));
}
