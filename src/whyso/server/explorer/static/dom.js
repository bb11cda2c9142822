// Elements. Text enters the page only as text nodes, so it is never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = (id) => document.getElementById(id);

// A falsy child is omitted, so that a condition can stand in a list of children.
export function setChildren(element, children) {
  element.replaceChildren(...children.filter(Boolean));
  return element;
}

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return setChildren(element, children);
}

export const createElement = (tag, attributes = {}, ...children) => fillElement(document.createElement(tag), attributes, children);
export const createSvg = (tag, attributes, ...children) => fillElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
// Return one paragraph of the `sentences` that are not falsy.
export const createNote = (...sentences) => createElement("p", { class: "note" }, sentences.filter(Boolean).join(" "));
// Return the nodes of a label that may wrap after an underscore.
export const splitLabel = (text) => text.split(/(?<=_)/).flatMap((part, k) => (k ? [createElement("wbr"), part] : [part]));
// Each of `options` is a value and its label.
export const fillSelect = (select, options) => setChildren(select, options.map(([value, label]) => new Option(label, value)));

export function createButton(text, onClick, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, text);
  button.addEventListener("click", onClick);
  return button;
}
