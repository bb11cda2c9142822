// The controls that are created for each field: its value, and how recourse may change it.

import { createButton, createElement, fillSelect, splitLabel } from "./dom.js";
import { formatValue } from "./format.js";
import { findLevel } from "./model.js";

const DIRECTIONS = [["any", "up or down"], ["up", "only up"], ["down", "only down"]];

// Return an input's JSON value: null if it is empty, and "", which the service refuses, if it is malformed.
export const readInput = (input) => (input.validity.badInput ? "" : input.value === "" ? null : input.type === "number" ? Number(input.value) : input.value);
export const listLevelOptions = (field) => field.levels.map(([value, label]) => [JSON.stringify(value), label]);
const createInput = (field, attributes) => createElement("input", { type: field.kind, step: "any", ...attributes });

// An input that already means `value` keeps its text, so that typing is not disturbed.
function writeInput(input, value) {
  if (readInput(input) === value) return;
  const isFloat32 = typeof value === "number" && !Number.isInteger(value) && Math.fround(value) === value;
  input.value = isFloat32 ? Number(value.toPrecision(7)) : input.type === "date" ? value?.slice(0, 10) ?? "" : value ?? "";
}

// Return a caution about a number or a date that the model has seldom seen, or "".
function describeUnusualValue(field, value) {
  if (!field.grid.length || findLevel(field, value)) return "";
  if (value === null) return "This is seldom or never missing in the data.";
  const [low, high] = [field.grid[0], field.grid.at(-1)];
  return value < low || value > high ? `Unusual: nearly all are from ${formatValue(field, low)} to ${formatValue(field, high)}.` : "";
}

export function createValueControl(field, onInput) {
  const isCategory = field.kind === "category";
  const input = isCategory
    ? fillSelect(createElement("select"), listLevelOptions(field))
    : createInput(field, { placeholder: "missing" });
  input.addEventListener("input", () => onInput(isCategory ? JSON.parse(input.value) : readInput(input)));
  const codes = isCategory ? [] : field.levels.filter(([value]) => value !== null).map(([value, label]) => `${value} means ${label}`);
  const hint = createElement("span", { class: "note" }, codes.join("; ")), caution = createElement("span", { class: "note caution" });

  function showValue(value) {
    if (isCategory) {
      const options = listLevelOptions(field), text = JSON.stringify(value);
      if (!options.some(([option]) => option === text)) options.push([text, formatValue(field, value)]);
      if (input.value !== text) fillSelect(input, options).value = text;
    } else {
      writeInput(input, value);
      caution.textContent = describeUnusualValue(field, value);
    }
  }
  return { input, showValue, element: createElement("label", { class: "field" }, createElement("span", {}, ...splitLabel(field.label)), input, hint, caution) };
}

// `onInput` gets the field's entry in the view's `changeable`, or null when it is removed.
export function createChangeControl(field, onInput) {
  const direction = fillSelect(createElement("select", { "aria-label": `${field.label}: direction` }), DIRECTIONS);
  const [low, high] = ["at least", "at most"].map((text) =>
    createInput(field, { placeholder: text, title: text, "aria-label": `${field.label}: ${text}` }),
  );
  const remove = createButton("×", () => onInput(null), { "aria-label": `Keep ${field.label} fixed` });
  const limits = field.kind !== "category" && createElement("div", { class: "limits" }, direction, low, "to", high);
  if (limits) limits.addEventListener("input", () => onInput({ direction: direction.value, low: readInput(low), high: readInput(high) }));

  function showChange(change) {
    direction.value = change.direction ?? "any";
    writeInput(low, change.low ?? null);
    writeInput(high, change.high ?? null);
  }
  return { showChange, element: createElement("div", { class: "change" }, createElement("span", {}, field.label), remove, limits) };
}
