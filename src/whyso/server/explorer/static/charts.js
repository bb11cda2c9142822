// Charts: numbers and labels in, elements out.

import { createElement, createSvg, splitLabel } from "./dom.js";

const MAX_MARKED_POINTS = 15; // of a curve, whose line between so few points is only a guide

// Return the linear map from the range of `values` to the interval from `start` to `end`.
function createScale(values, start, end) {
  const low = Math.min(...values), high = Math.max(...values);
  const scale = (value) => start + (end - start) * (high > low ? (value - low) / (high - low) : 0.5);
  return Object.assign(scale, { low, high });
}

// Return up to about `count` round numbers within the scale's range.
function listTicks({ low, high }, count) {
  if (!(high > low)) return [low];
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= count);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step + 0);
}

// Each row has a `label` and optionally its `value`, a `text`, a bar from `start` to `end`, and optionally a `tick`.
export function drawBars(rows) {
  const scale = createScale(rows.flatMap((row) => [row.start, row.end, row.tick ?? row.end]), 0, 100);
  return rows.map((row) => {
    const track = createElement("div", { class: "track" });
    const addMark = (className, start, end) => {
      const mark = track.appendChild(createElement("div", { class: className }));
      mark.style.left = `${scale(Math.min(start, end))}%`;
      mark.style.width = `${Math.abs(scale(end) - scale(start))}%`;
    };
    addMark(`bar ${row.color ?? ""}`, row.start, row.end);
    if (row.tick != null) addMark("tick", row.tick, row.tick);
    const label = createElement("span", {}, ...splitLabel(row.label), row.value && createElement("span", { class: "value" }, `: ${row.value}`));
    return createElement("div", { class: row.isTotal ? "bar-row total" : "bar-row" }, label, track, createElement("span", {}, row.text));
  });
}

// Each entry is a color's class and its meaning.
export const drawLegend = (entries) =>
  createElement("p", { class: "note legend" }, ...entries.map(([color, text]) => createElement("span", {}, createElement("i", { class: color }), text)));

const drawText = (x, y, anchor, text) => createSvg("text", { x, y, "text-anchor": anchor }, text);
const drawLine = (x1, y1, x2, y2, attributes) => createSvg("line", { x1, y1, x2, y2, ...attributes });

// `points` ascend in x. `current` is the applicant's own among them, or null.
export function drawCurve({ points, current, cutoff, width, formatX, formatY, title, label }) {
  const xs = points.map(([x]) => x), ys = points.map(([, y]) => y);
  const height = 220, left = 56, right = width - 44, bottom = height - 44;
  const x = createScale(xs, left, right);
  const y = createScale([...ys, cutoff ?? ys[0]], bottom, 12);
  const svg = createSvg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (const tick of listTicks(y, 6)) {
    svg.append(drawLine(left, y(tick), right, y(tick)), drawText(left - 8, y(tick) + 4, "end", formatY(tick)));
  }
  for (const tick of listTicks(x, (right - left) / (18 + 7 * formatX(x.high).length))) svg.append(drawText(x(tick), bottom + 20, "middle", formatX(tick)));
  svg.append(drawText((left + right) / 2, height - 5, "middle", title));
  if (cutoff != null) {
    svg.append(drawLine(left, y(cutoff), right, y(cutoff), { class: "cutoff" }), drawText(right + 6, y(cutoff) + 4, "start", "cutoff"));
  }
  svg.append(createSvg("polyline", { points: xs.map((value, k) => `${x(value)},${y(ys[k])}`).join(" ") }));
  if (xs.length <= MAX_MARKED_POINTS) svg.append(...xs.map((value, k) => createSvg("circle", { class: "cool", cx: x(value), cy: y(ys[k]), r: 3 })));
  if (current) svg.append(createSvg("circle", { class: "current", cx: x(current[0]), cy: y(current[1]), r: 5 }));
  return svg;
}

// Draw a dot for each of `indices`, at its entry of `predictions`. The dots are the options of a listbox.
export function drawCases({ predictions, indices, cutoff, width, format, describeCase, getColor }) {
  const height = 200, bottom = height - 26;
  const x = createScale([...predictions, cutoff ?? predictions[0]], 24, width - 24);
  const axes = createSvg("g", { "aria-hidden": "true" });
  for (const tick of listTicks(x, 6)) {
    axes.append(drawLine(x(tick), 16, x(tick), bottom), drawText(x(tick), height - 6, "middle", format(tick)));
  }
  if (cutoff != null) {
    axes.append(drawLine(x(cutoff), 16, x(cutoff), bottom, { class: "cutoff" }), drawText(x(cutoff), 11, "middle", "cutoff"));
  }
  const dots = indices.map((index) => {
    const cy = 26 + (bottom - 36) * ((index * 0.618034) % 1); // the golden ratio separates neighbours
    const attributes = { id: `case-${index}`, role: "option", "data-case": index, class: getColor(predictions[index]) };
    return createSvg("circle", { ...attributes, cx: x(predictions[index]), cy, r: 5 }, createSvg("title", {}, describeCase(index)));
  });
  return createSvg("svg", { viewBox: `0 0 ${width} ${height}`, role: "none" }, axes, ...dots);
}
