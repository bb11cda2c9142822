// The forms that change the view. Each `connect` function takes the page's `model`, `view` and `updateView`.
// It returns a function that shows the current view, and is given the entries of the view that changed.

import { createChangeControl, createValueControl, listLevelOptions, readInput } from "./controls.js";
import { createButton, fillSelect, getElement, setChildren } from "./dom.js";
import { formatValue } from "./format.js";
import { findField, getRuleCutoff } from "./model.js";
import { describeCase } from "./panels.js";

const MAX_CLICK_DISTANCE = 24; // in pixels, from a dot's center

const listFieldOptions = (fields) => fields.map(({ key, label }) => [key, label]);
const removeRoundingError = (value) => Number(value.toPrecision(12));
const openCase = (page, index) => page.updateView({ case: Number(index), values: {} });

export function onSubmit(id, handleSubmit) {
  getElement(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handleSubmit();
  });
}

// Return the control of each field's value, by the field's key.
export function createValueControls(page) {
  const createControl = (field) => createValueControl(field, (value) => page.editValues({ [field.key]: value }));
  const controls = new Map(page.model.fields.map((field) => [field.key, createControl(field)]));
  setChildren(getElement("fields"), [...controls.values()].map(({ element }) => element));
  return controls;
}

export function connectSelectors(page) {
  const { model } = page, [cases, output, curve] = ["case", "output", "curve-field"].map(getElement);
  cases.addEventListener("input", () => openCase(page, cases.value));
  fillSelect(output, [...model.units.entries()]).addEventListener("input", () => page.updateView({ output: Number(output.value) }));
  fillSelect(curve, listFieldOptions(model.fields)).addEventListener("input", () => page.updateView({ curve: curve.value }));
  getElement("reset").addEventListener("click", () => page.updateView({ values: {}, cutoff: null }));
  return (changes) => {
    const { view } = page;
    if ("output" in changes) fillSelect(cases, model.cases.map((_, k) => [k, describeCase(model, view, k)]));
    [cases.value, output.value, curve.value] = [view.case, view.output, view.curve];
  };
}

export function connectCutoff(page) {
  const { is_probability, range } = page.model.rule, factor = is_probability ? 100 : 1;
  const inputs = ["cutoff", "cutoff-slider"].map(getElement), [numberInput, slider] = inputs;
  const [min, max] = range.map((bound) => bound * factor);
  const step = 10 ** Math.floor(Math.log10((max - min) / 100 || 1));
  Object.assign(slider, { min: Math.floor(min / step) * step, max, step });
  getElement("cutoff-label").textContent = is_probability ? "Cutoff (%)" : "Cutoff";
  if (is_probability) Object.assign(numberInput, { min, max });
  for (const input of inputs) {
    input.addEventListener("input", () => {
      if (input.value !== "") page.updateView({ cutoff: removeRoundingError(input.valueAsNumber / factor) });
    });
  }
  return (changes) => {
    if (!("cutoff" in changes)) return;
    const cutoff = removeRoundingError(getRuleCutoff(page.model, page.view) * factor);
    for (const input of inputs) if (input.valueAsNumber !== cutoff) input.value = cutoff;
  };
}

export function connectChangeable(page) {
  const { model } = page, select = getElement("change-field"), controls = new Map(); // by field key

  function setChange(key, change) {
    const changeable = { ...page.view.changeable, [key]: change };
    if (!change) {
      delete changeable[key];
      select.focus();
    }
    page.updateView({ changeable });
  }
  onSubmit("change-form", () => setChange(select.value, { direction: "any" }));

  return ({ changeable }) => {
    if (!changeable) return;
    for (const [key, { element }] of controls) {
      if (!Object.hasOwn(changeable, key) && controls.delete(key)) element.remove();
    }
    const fields = Object.keys(changeable).map((key) => findField(model, key)).filter(Boolean);
    for (const field of fields) {
      if (!controls.has(field.key)) {
        controls.set(field.key, createChangeControl(field, (change) => setChange(field.key, change)));
        getElement("changeable").append(controls.get(field.key).element);
      }
      controls.get(field.key).showChange(changeable[field.key]);
    }
    const others = model.fields.filter((field) => !field.is_protected && !fields.includes(field));
    fillSelect(select, listFieldOptions(others)).form.hidden = !others.length;
    getElement("changeable-summary").textContent = `May change: ${fields.map(({ label }) => label).join(", ") || "nothing yet"}`;
    if (!fields.length) getElement("changeable-details").open = true;
  };
}

function describeFilter(model, { column, level = null, low = null, high = null }) {
  const field = findField(model, column);
  const range = [low !== null && `from ${formatValue(field, low)}`, high !== null && `up to ${formatValue(field, high)}`].filter(Boolean).join(" ");
  return `${field?.label ?? column}: ${field?.kind === "category" ? formatValue(field, level) : range || "any value"}`;
}

export function connectFilters(page) {
  const { model } = page, [select, level, low, high] = ["field", "level", "low", "high"].map((name) => getElement(`filter-${name}`));

  function showInputs() {
    const field = findField(model, select.value), isCategory = field.kind === "category";
    fillSelect(level, isCategory ? listLevelOptions(field) : []).parentElement.hidden = !isCategory;
    for (const input of [low, high]) Object.assign(input, { value: "", type: isCategory ? "text" : field.kind }).parentElement.hidden = isCategory;
  }
  fillSelect(select, listFieldOptions(model.fields)).addEventListener("input", showInputs);
  showInputs();
  onSubmit("filter-form", () => {
    const condition = level.value ? { level: JSON.parse(level.value) } : { low: readInput(low), high: readInput(high) };
    page.updateView({ filters: [...page.view.filters.filter(({ column }) => column !== select.value), { column: select.value, ...condition }] });
  });

  function createRemoveButton(filter) {
    const text = describeFilter(model, filter);
    const removeFilter = () => {
      page.updateView({ filters: page.view.filters.filter((other) => other !== filter) });
      select.focus();
    };
    return createButton(`${text} ×`, removeFilter, { "aria-label": `Remove the filter ${text}` });
  }
  return ({ filters }) => filters && setChildren(getElement("filters"), filters.map(createRemoveButton));
}

export function markCurrentCase(view) {
  const plot = getElement("cases"), dot = getElement(`case-${view.case}`);
  plot.querySelector("[aria-selected=true]")?.removeAttribute("aria-selected");
  dot?.setAttribute("aria-selected", "true");
  plot.ariaActiveDescendantElement = dot;
}

export function connectCasePlot(page) {
  const plot = getElement("cases"), listDots = () => [...plot.querySelectorAll("[data-case]")];
  plot.addEventListener("click", ({ clientX, clientY }) => {
    const dots = listDots();
    const distances = dots.map((dot) => {
      const { x, y, width, height } = dot.getBoundingClientRect();
      return Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY);
    });
    const distance = Math.min(...distances);
    if (distance <= MAX_CLICK_DISTANCE) openCase(page, dots[distances.indexOf(distance)].dataset.case);
  });
  plot.addEventListener("keydown", (event) => {
    const { model, view } = page, getPrediction = (index) => model.cases[index][view.output];
    const indices = listDots().map((dot) => Number(dot.dataset.case)).sort((a, b) => getPrediction(a) - getPrediction(b));
    const current = indices.indexOf(view.case), last = indices.length - 1;
    const [previous, next] = [current < 0 ? last : current - 1, current + 1];
    const target = { ArrowLeft: previous, ArrowUp: previous, ArrowRight: next, ArrowDown: next, Home: 0, End: last }[event.key];
    if (target === undefined || event.altKey) return;
    event.preventDefault();
    if (target in indices) openCase(page, indices[target]);
  });
  return (changes) => "case" in changes && markCurrentCase(page.view);
}
