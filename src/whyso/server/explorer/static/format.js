// Numbers and values as text.

import { findLevel } from "./model.js";

// By the number of significant digits, from 1. Creating a format is slow, so they are shared.
// "min2" writes a year without a separator.
const NUMBER_FORMATS = Array.from({ length: 7 }, (_, k) =>
  new Intl.NumberFormat("en-US", { maximumSignificantDigits: k + 1, maximumFractionDigits: 0, roundingPriority: "morePrecision", useGrouping: "min2" }),
);
const replaceHyphen = (text) => text.replace("-", "−");
export const formatNumber = (value, digitCount = 3) => replaceHyphen(NUMBER_FORMATS[digitCount - 1].format(value));
export const formatCount = (count) => count.toLocaleString("en-US");

export function formatPercent(fraction) {
  if (fraction > 0.9995 && fraction < 1) return ">99.9%";
  if (Math.abs(fraction) >= 0.01) return replaceHyphen(`${(100 * fraction).toFixed(1)}%`);
  return fraction !== 0 && Math.abs(fraction) < 1e-5 ? "<0.001%" : `${formatNumber(100 * fraction, 2)}%`;
}

export const formatPrecisely = (value, isProbability, digitCount = 7) =>
  isProbability ? `${formatNumber(100 * value, digitCount)}%` : formatNumber(value, digitCount);

// Return a formatter of predictions. It adds digits to a prediction that would look equal to `cutoff`.
export function createFormatter(isProbability, cutoff = null) {
  const precise = [4, 5, 6, 7].map((digitCount) => (value) => formatPrecisely(value, isProbability, digitCount));
  const formats = isProbability ? [formatPercent, ...precise] : precise;
  return (value) => (formats.find((format) => cutoff === null || format(value) !== format(cutoff)) ?? formats[0])(value);
}

// Return a formatter that gives all `changes` the same decimals: three digits of the largest.
// Changes of a probability are in percentage points, with two digits and at least one decimal.
export function createChangeFormatter(changes, isProbability) {
  const [factor, leadingDecimals, minDecimals] = isProbability ? [100, 1, 1] : [1, 2, 0];
  const largest = factor * Math.max(0, ...changes.map(Math.abs)) || 1;
  const decimalCount = Math.min(Math.max(leadingDecimals - Math.floor(Math.log10(largest)), minDecimals), 10);
  const format = new Intl.NumberFormat("en-US", { signDisplay: "exceptZero", minimumFractionDigits: decimalCount, maximumFractionDigits: decimalCount });
  return (change) => replaceHyphen(format.format(factor * change));
}

// Return the text of a field's JSON value.
export function formatValue(field, value) {
  const level = findLevel(field, value);
  return level ? level[1] : typeof value === "number" ? formatNumber(value, 7) : String(value ?? "missing");
}
