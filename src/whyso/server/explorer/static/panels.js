// Renders the service's figures. Each `render` function returns the children of one element.

import { drawBars, drawCases, drawCurve, drawLegend } from "./charts.js";
import { createButton, createElement, createNote } from "./dom.js";
import { createChangeFormatter, createFormatter, formatCount, formatNumber, formatPercent, formatPrecisely, formatValue } from "./format.js";
import { findField, findLevel, getOutputCutoff, getRuleCutoff } from "./model.js";

const createOutputFormatter = (model, view) => createFormatter(model.is_probability, getOutputCutoff(model, view));
const createRuleFormatter = (model, view) => createFormatter(model.rule.is_probability, getRuleCutoff(model, view));
const parseDate = (text) => Date.parse(text.includes("T") ? `${text}Z` : text);
const formatOutcome = (decision) => (decision === "declined" ? "Declined" : "Approved");

// The warm color is for the adverse direction, or without a rule for a rise.
function getColor(model, view, direction) {
  const sign = getOutputCutoff(model, view) === null ? direction : direction * model.rule.sign;
  return sign > 0 ? "warm" : sign < 0 ? "cool" : "";
}

export function describeCase(model, view, index) {
  const prediction = model.cases[index][view.output] ?? model.cases[index][0];
  return `${model.has_real_cases ? "Case" : "Example"} ${index + 1} (${createFormatter(model.is_probability)(prediction)})`;
}

export function renderSummary(model, view, { prediction, decision }) {
  const isOnRule = getOutputCutoff(model, view) !== null;
  return [
    decision && createElement("strong", { class: decision.decision }, formatOutcome(decision.decision)),
    createElement("strong", {}, createOutputFormatter(model, view)(isOnRule ? decision.prediction : prediction)),
    createElement("span", {}, model.units[view.output]),
  ];
}

export function renderWaterfall(model, view, { base, prediction, steps, max_stderr }) {
  const format = createOutputFormatter(model, view), formatChange = createChangeFormatter(steps.map(({ change }) => change), model.is_probability);
  const createTotal = (label, value) => ({ label, start: value, end: value, tick: value, text: format(value), isTotal: true });
  let end = base;
  const rows = steps.map(({ label, change, key, value }) => ({
    label,
    value: value !== undefined && formatValue(findField(model, key), value),
    text: formatChange(change),
    start: end, end: (end += change), color: getColor(model, view, change),
  }));
  const legend = getOutputCutoff(model, view) === null ? ["raises it", "lowers it"] : ["towards a decline", "towards an approval"];
  return [
    ...drawBars([createTotal("Average", base), ...rows, createTotal("This applicant", prediction)]),
    drawLegend([["warm", legend[0]], ["cool", legend[1]]]),
    createNote(
      `Each bar is one input's part in the difference from the average${model.is_probability ? ", in percentage points" : ""}.`,
      max_stderr > 0 && `They are estimates, with standard errors of up to ${formatNumber(max_stderr * (model.is_probability ? 100 : 1), 1)}.`,
    ),
  ];
}

function describeRule(model, view) {
  const { unit, sign, approves_at_cutoff, is_probability, cutoff: policyCutoff } = model.rule;
  const cutoff = getRuleCutoff(model, view), text = formatPrecisely(cutoff, is_probability), side = sign > 0 ? "above" : "below";
  const rule = `An applicant is declined when the ${unit} is ${approves_at_cutoff ? `${side} ${text}` : `${text} or ${side}`}.`;
  return cutoff === policyCutoff ? rule : `${rule} The policy's own cutoff is still ${formatPrecisely(policyCutoff, is_probability)}.`;
}

export function renderReasons(model, view, { decision, prediction, score, reasons, has_stability }) {
  const items = reasons.map((reason) => {
    const remarks = [
      reason.points != null && `costs ${formatNumber(reason.points, 2)} score points`,
      reason.protected && "a protected characteristic",
      reason.tied && "tied with another reason",
      reason.is_unstable && "a close call",
      reason.fallback && "compared with applicants near the cutoff",
    ].filter(Boolean);
    const note = remarks.length && createElement("span", { class: "note" }, ` (${remarks.join("; ")})`);
    return createElement("li", {}, reason.code && `${reason.code}: `, reason.text, note);
  });
  const outcome = `${formatOutcome(decision)} at ${createRuleFormatter(model, view)(prediction)}`;
  const ending = items.length ? `. The main reason${items.length > 1 ? "s" : ""}:` : ".";
  return [
    createNote(describeRule(model, view)),
    createElement("p", {}, outcome, score != null && `, with a score of ${formatNumber(score, 4)}`, ending),
    createElement("ol", {}, ...items),
    items.length > 1 && createNote("Reasons follow the policy and the model's score, so their order can differ from that of the bars."),
    items.length && !has_stability && createNote("Close calls are marked only at the policy's own cutoff."),
  ];
}

export function renderCurve(model, view, curve, width) {
  const field = findField(model, view.curve), { value, prediction } = curve;
  if (!field) return [];
  const format = createOutputFormatter(model, view), cutoff = getOutputCutoff(model, view);
  const rows = field.levels.map(([level, label], k) => {
    const end = curve.levels[k], isTotal = level === value;
    return { label: isTotal ? `${label} (now)` : label, start: 0, end, tick: cutoff, text: format(end), color: isTotal ? "ink" : "", isTotal };
  });
  const children = rows.length ? [createElement("div", { class: "levels" }, ...drawBars(rows.sort((a, b) => b.end - a.end)))] : [];
  const notes = [`The ${model.units[view.output]}, with this applicant's other values unchanged.`, rows.length && cutoff != null && "The black mark is the cutoff."];
  if (field.grid.length) {
    const isDate = field.kind === "date", toNumber = isDate ? parseDate : Number, xs = field.grid.map(toNumber);
    const isOrdinary = value !== null && !findLevel(field, value);
    const isInside = isOrdinary && toNumber(value) >= xs[0] && toNumber(value) <= xs.at(-1);
    const current = isInside ? [toNumber(value), prediction] : null;
    const points = xs.map((x, k) => [x, curve.grid[k]]).concat(current ? [current] : []).sort((a, b) => a[0] - b[0]);
    const formatX = isDate ? (x) => new Date(x).toISOString().slice(0, 10) : (x) => formatNumber(x, 4);
    const label = `Across ${field.label}, the prediction runs from ${format(curve.grid[0])} to ${format(curve.grid.at(-1))}`;
    const axes = { formatX, formatY: (y) => formatPrecisely(y, model.is_probability), title: field.label, label };
    children.unshift(drawCurve({ points, current, cutoff, width, ...axes }));
    notes.push(current ? "The dot is this applicant." : "This applicant's value is not on the line.");
  }
  return children.length ? [...children, createNote(...notes)] : [createNote("Too few rows share a value to draw this.")];
}

export function renderRecourse(model, view, { message, suggestions = [], notes = [] }, applyValues) {
  const items = suggestions.map(({ changes, prediction }) => {
    const lines = changes.map(({ key, old, new: value }) => {
      const field = findField(model, key);
      return createElement("div", {}, `${field.label} from ${formatValue(field, old)} to `, createElement("b", {}, formatValue(field, value)));
    });
    const button = createButton("Try it", () => applyValues(Object.fromEntries(changes.map((change) => [change.key, change.new]))));
    const outcome = createElement("div", { class: "note" }, `Approved at ${createRuleFormatter(model, view)(prediction)}`);
    return createElement("li", {}, createElement("div", { class: "suggestion" }, createElement("div", {}, ...lines, outcome), button));
  });
  return [message ? createElement("p", {}, message) : createElement("ol", {}, ...items), createNote(...notes)];
}

export function describeCohort(model, view, cohort) {
  if (cohort.row_count === null) return `Fewer than ${cohort.min_row_count} rows match, so nothing is shown.`;
  const count = `${view.filters.length ? "" : "All "}${formatCount(cohort.row_count)} rows`;
  const rate = cohort.decline_rate === null ? "" : ` At this cutoff, ${formatPercent(cohort.decline_rate)} are declined.`;
  return `${count} have an average prediction of ${createFormatter(model.is_probability)(cohort.prediction)}.${rate}`;
}

export function renderDrivers(model, view, { drivers, explained_count, row_count }) {
  if (!drivers.length) return [createNote("Too few of these rows were sampled to show their drivers.")];
  const isFiltered = view.filters.length > 0;
  const rows = drivers.map(({ label, share, overall_share, direction }) => ({
    label: label + (direction > 0 ? "\u00a0↑" : direction < 0 ? "\u00a0↓" : ""),
    start: 0, end: share, tick: isFiltered ? overall_share : null, text: `${(100 * share).toFixed(1)}%`, color: getColor(model, view, direction),
  }));
  const note = createNote(
    "Each input's share of the influence on these predictions.",
    isFiltered && "The black mark is its share among all rows.",
    drivers.some(({ direction }) => direction) && "An arrow means that it mostly raises (↑) or lowers (↓) them.",
    explained_count < row_count && `Estimated from ${formatCount(explained_count)} sampled rows.`,
  );
  return [...drawBars(rows), note];
}

export function describeCasePlot(model, { cases }) {
  const noun = model.has_real_cases ? "case" : "example";
  return cases.length ? `Each dot is one ${noun}, by its prediction. Click one, or use the arrow keys, to open it.` : `No ${noun} is in this cohort.`;
}

export function renderCases(model, view, { cases }, width) {
  const cutoff = getOutputCutoff(model, view);
  return [
    drawCases({
      predictions: model.cases.map((row) => row[view.output]), indices: cases, cutoff, width,
      format: (x) => formatPrecisely(x, model.is_probability),
      describeCase: (index) => describeCase(model, view, index),
      getColor: (prediction) => (cutoff === null ? "cool" : getColor(model, view, prediction - cutoff)),
    }),
  ];
}
