// The page's state, and the panels that follow it. `view` is sent to the service, and is kept in the URL's fragment.

import { getElement, setChildren } from "./dom.js";
import * as forms from "./forms.js";
import { findField } from "./model.js";
import * as panels from "./panels.js";
import { describeError, fetchJson } from "./requests.js";

const SLOW_MS = 250; // after which a busy panel is dimmed
const ADDRESS_DELAY_MS = 200; // browsers limit how often the URL may change
const MIN_CHART_WIDTH = 280;
const ADDRESS_ERROR = { status: 400, message: "The address is incomplete, so this is not the view that was shared." };
const page = { model: null, view: null, updateView, editValues };
let valueControls, formUpdaters, addressError, chartWidth, slowTimer, addressTimer;

const fill = (id, children) => setChildren(getElement(id), children);

// Requests one panel's figures for the current view, and renders them.
class Panel {
  isLoading = false;
  error = null;
  #requestedBody;
  #response;

  // The request has the view's `requestKeys`. Only the rendering needs its `renderKeys`.
  constructor(name, { requestKeys, renderKeys = [], render }) {
    Object.assign(this, { name, requestKeys, renderKeys, render, element: document.querySelector(`[data-panel=${name}]`) });
  }

  get #body() {
    return JSON.stringify(Object.fromEntries(this.requestKeys.map((key) => [key, page.view[key]])));
  }

  get isOutdated() {
    return this.#body !== this.#requestedBody;
  }

  // A timer dims busy panels, since a delayed CSS transition would give each a new layer on every change.
  setBusy(isBusy) {
    this.element.ariaBusy = String(isBusy);
    if (isBusy) {
      slowTimer ??= setTimeout(() => document.body.classList.add("slow"), SLOW_MS);
    } else if (!document.querySelector("[aria-busy=true]")) {
      clearTimeout(slowTimer);
      slowTimer = null;
      document.body.classList.remove("slow");
    }
  }

  renderResponse() {
    if (!this.#response) return;
    const { body, figures } = this.#response;
    this.render(page.model, { ...page.view, ...JSON.parse(body) }, figures, body === this.#body);
  }

  // One request is in flight at most. Changes made meanwhile are sent when it returns.
  async refreshFigures() {
    if (this.isLoading || !this.isOutdated) return;
    this.setBusy((this.isLoading = true));
    while (this.isOutdated) {
      const body = (this.#requestedBody = this.#body);
      try {
        this.#response = { body, figures: await fetchJson(this.name, body) };
        this.renderResponse();
        this.error = null;
      } catch (error) {
        this.error = error;
      }
      showErrors();
    }
    this.setBusy((this.isLoading = false));
  }
}

const casePanel = new Panel("case", {
  requestKeys: ["case", "values", "output", "cutoff"],
  render(model, view, figures, isCurrent) {
    fill("summary", panels.renderSummary(model, view, figures));
    if (model.rule) fill("reasons", panels.renderReasons(model, view, figures.decision));
    if (isCurrent) for (const [key, value] of Object.entries(figures.values)) valueControls.get(key).showValue(value);
  },
});
const waterfallPanel = new Panel("waterfall", {
  requestKeys: ["case", "values", "output"],
  renderKeys: ["cutoff"],
  render: (model, view, figures) => fill("waterfall", panels.renderWaterfall(model, view, figures)),
});
const curvePanel = new Panel("curve", {
  requestKeys: ["case", "values", "output", "curve"],
  renderKeys: ["cutoff"],
  render: (model, view, figures) => fill("curve", panels.renderCurve(model, view, figures, chartWidth)),
});
const cohortPanel = new Panel("cohort", {
  requestKeys: ["output", "cutoff", "filters"],
  render(model, view, figures) {
    getElement("cohort-summary").textContent = panels.describeCohort(model, view, figures);
    getElement("cohort-charts").hidden = figures.row_count === null;
    if (figures.row_count === null) return;
    fill("drivers", panels.renderDrivers(model, view, figures));
    fill("cases", panels.renderCases(model, view, figures, chartWidth));
    getElement("cases-note").textContent = panels.describeCasePlot(model, figures);
    forms.markCurrentCase(view);
  },
});
const recoursePanel = new Panel("recourse", {
  requestKeys: ["case", "values", "cutoff", "changeable"],
  render: (model, view, figures) => fill("recourse", panels.renderRecourse(model, view, figures, applySuggestion)),
});
const QUICK_PANELS = [casePanel, waterfallPanel, curvePanel, cohortPanel], PANELS = [...QUICK_PANELS, recoursePanel];

// Recourse is requested last, since its search would delay the other panels.
async function refreshPanels() {
  if (page.model.rule && recoursePanel.isOutdated) recoursePanel.setBusy(true);
  await Promise.all(QUICK_PANELS.map((panel) => panel.refreshFigures()));
  if (QUICK_PANELS.some((panel) => panel.isLoading)) return; // the call that owns that request continues from here
  if (page.model.rule) recoursePanel.refreshFigures();
  if (!recoursePanel.isLoading) recoursePanel.setBusy(false);
}

// A panel whose request failed is hidden, since its figures belong to an earlier view.
function showErrors() {
  const error = addressError ?? PANELS.find((panel) => panel.error)?.error;
  getElement("error").textContent = error ? describeError(error, findField(page.model, error.column)) : "";
  getElement("summary").hidden = Boolean(casePanel.error);
  for (const panel of PANELS) panel.element.classList.toggle("stale", Boolean(panel.error));
  for (const [key, { input }] of valueControls) input.ariaInvalid = String(key === casePanel.error?.column);
}

function updateView(changes) {
  const view = (page.view = { ...page.view, ...changes });
  for (const updateForm of formUpdaters) updateForm(changes);
  for (const [key, { input }] of valueControls) input.classList.toggle("edited", Object.hasOwn(view.values, key));
  refreshPanels();
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(view))}`), ADDRESS_DELAY_MS);
  for (const panel of PANELS) if (!panel.isLoading && panel.renderKeys.some((key) => key in changes)) panel.renderResponse();
}

function editValues(values) {
  addressError = null;
  updateView({ values: { ...page.view.values, ...values } });
}

function applySuggestion(values) {
  editValues(values);
  recoursePanel.element.focus({ preventScroll: true }); // the pressed button is about to be replaced
}

function loadView() {
  const { model } = page;
  const defaults = {
    case: model.first_case, values: {}, output: model.rule?.output ?? 0, cutoff: null, changeable: model.changeable, filters: [],
    curve: (model.fields.find((field) => field.grid.length) ?? model.fields[0])?.key ?? null,
  };
  try {
    updateView({ ...defaults, ...JSON.parse(decodeURIComponent(location.hash.slice(1)) || "{}") });
    addressError = null;
  } catch {
    updateView(defaults);
    addressError = ADDRESS_ERROR;
  }
  showErrors();
}

function resizeCharts() {
  const width = Math.max(curvePanel.element.clientWidth, MIN_CHART_WIDTH);
  if (width === chartWidth) return;
  chartWidth = width;
  for (const panel of [curvePanel, cohortPanel]) panel.renderResponse();
}

function initializePage(model) {
  page.model = model;
  getElement("loading").hidden = true;
  document.querySelector("main").hidden = false;
  getElement("output-label").hidden = model.units.length < 2;
  getElement("examples-note").hidden = model.has_real_cases;
  getElement("real-cases-note").hidden = !model.has_real_cases;
  getElement("hidden-inputs").hidden = !model.has_hidden_inputs;
  getElement("filter-form").hidden = !model.fields.length;
  for (const section of document.querySelectorAll(".needs-policy")) section.hidden = !model.rule;
  valueControls = forms.createValueControls(page);
  const connectors = [forms.connectSelectors, forms.connectCasePlot];
  if (model.fields.length) connectors.push(forms.connectFilters);
  if (model.rule) connectors.push(forms.connectCutoff, forms.connectChangeable);
  formUpdaters = connectors.map((connect) => connect(page));
  addEventListener("hashchange", loadView);
  addEventListener("resize", resizeCharts);
  resizeCharts();
  loadView();
}

function showOpeningError(error) {
  getElement("token-form").hidden = error.status !== 401;
  const isFirstAttempt = error.status === 401 && !sessionStorage.getItem("token");
  getElement("loading").textContent = isFirstAttempt ? "Enter the service's access token." : describeError(error);
}

const openExplorer = () => fetchJson("model").then(initializePage, showOpeningError);

forms.onSubmit("token-form", () => {
  sessionStorage.setItem("token", getElement("token").value.trim());
  getElement("token-form").hidden = true;
  openExplorer();
});
openExplorer();
