// The form's plain settings. A control with `data-key` edits that key of the draft, and shows only where it applies.

import { showProblem } from "./reading.js";
import { byId, make, offer } from "./tools.js";
import { measureName, percent, shareOf } from "./words.js";

// By the threshold's goal: what its amount is called, the usual one, and how it is read.
const AMOUNTS = {
  recall: ["Share to find", "90%", (text, what) => shareOf(text, what, { mayBeAll: true })],
  cost_ratio: ["False alarms as bad as one miss", "5", positiveNumber],
  probability: ["Probability", "30%", shareOf],
};
const controls = [...document.querySelectorAll("#new [data-key]")];
const placeOf = (draft, key) => (key.includes(".") ? [draft[key.split(".")[0]], key.split(".")[1]] : [draft, key]);
const methodBoxes = ["evolution", "random", ...document.body.dataset.methods.split(" ")].map((value) => make("input", { type: "checkbox", value }));
byId("methods").append(...methodBoxes.map((box) => make("label", {}, box, box.value)));

const applies = (key, preview) => !/^(data|split|model)\./.test(key) || preview.accepted.includes(key);

/** The controls edit `draft`. Those that change how the table is read then call `onChange`. */
export function showSettings(draft, preview, onChange) {
  const again = () => showSettings(draft, preview, onChange);
  const choices = {
    columns: [["", "none"], ...preview.columns.map(({ name }) => [name, name])],
    metrics: [["", "the usual"], ...preview.metrics.map((name) => [name, measureName(name)])],
    measures: [["", "as searched by"], ...[...new Set([...preview.metrics, draft.measure].filter(Boolean))].map((name) => [name, measureName(name)])],
    classes: [["", "worked out"], ...preview.classes.map((name) => [name, name])],
  };
  for (const control of controls) {
    const { key, offers, list } = control.dataset;
    const [section, name] = placeOf(draft, key);
    // Each label is shown or hidden once: a passing change of height would scroll the page under a click.
    if (key.includes(".")) control.parentElement.hidden = !applies(key, preview);
    if (offers) offer(control, choices[offers], section[name]);
    else if (control !== document.activeElement) control.value = [section[name] ?? ""].flat().join("; ");
    // The text goes to the service as it was typed, so that a slip is refused and never replaced.
    control.oninput = () => {
      const text = control.tagName === "SELECT" ? control.value : control.value.trim();
      section[name] = !text ? undefined : list === undefined ? text : text.split(";").map((word) => word.trim()).filter(Boolean);
      if (key === "goal") draft.amount = AMOUNTS[text]?.[1];
    };
    control.onchange = () => {
      control.oninput();
      if (/^(data|split)\./.test(key)) return onChange();
      if (["amount", "missing"].includes(key)) showAsRead(draft, control);
      again();
    };
  }
  for (const label of document.querySelectorAll("#new [data-needs]")) label.hidden = !applies(label.dataset.needs, preview);
  for (const box of methodBoxes) {
    box.checked = draft.methods.includes(box.value);
    box.onchange = () => (draft.methods = methodBoxes.filter(({ checked }) => checked).map(({ value }) => value));
  }
  byId("sweeping").hidden = draft.kind !== "sweep";
  byId("amounting").hidden = !(draft.goal in AMOUNTS && applies("model.threshold", preview));
  byId("amount-name").textContent = AMOUNTS[draft.goal]?.[0] ?? "";
  showCarried(draft, preview, onChange);
}

/** A share is written back in percent, so that the user sees how it was taken. */
function showAsRead(draft, control) {
  const { key } = control.dataset;
  try {
    const shares = key === "missing" ? blanks(draft) : [amountOf(draft)];
    if (key === "missing" || draft.goal !== "cost_ratio") control.value = draft[key] = shares.map(percent).join(", ");
  } catch (error) {
    showProblem("start-problem", error);
  }
}

/** An earlier run's settings that no control can show. */
function showCarried(draft, preview, onChange) {
  const isShown = (key) => controls.some((control) => control.dataset.key === key && control.selectedIndex !== -1);
  const carried = Object.entries({ split: preview.split, ...shownOnly(draft, preview) }).flatMap(([section, values]) =>
    Object.entries(values)
      .filter(([name, value]) => value != null && !isShown(`${section}.${name}`))
      .map(([name, value]) => [section, name, value]));
  byId("carried").hidden = !carried.length;
  byId("carried").firstElementChild.textContent = `Kept from the earlier run: ${carried.map(([section, name, value]) => `${section}.${name} = ${JSON.stringify(value)}`).join(", ")}.`;
  byId("forget").onclick = () => {
    for (const [section, name] of carried) delete draft[section][name];
    onChange();
  };
}

/** The sections `model` and `search`, without what does not apply to this table and family. */
function shownOnly({ model, search }, preview) {
  const offered = { metric: preview.metrics, positive: preview.classes };
  const fits = ([name, value]) => applies(`model.${name}`, preview) && (offered[name]?.includes(value) ?? true);
  return { model: Object.fromEntries(Object.entries(model).filter(fits)), search };
}

function positiveNumber(text, what) {
  if (!(text > 0)) throw new Error(`${what} must be a number above 0, such as 2.5.`);
  return Number(text);
}

const amountOf = ({ goal, amount = "" }) => AMOUNTS[goal][2](amount, `“${AMOUNTS[goal][0]}”`);
const blanks = ({ missing = "0" }) => missing.split(/[,;]|\s+(?!%)/).filter(Boolean).map((text) => shareOf(text, "“Cells to blank”", { mayBeNone: true }));

/** What to submit: a run's config or a sweep's. It throws if an amount cannot be read. */
export function asConfig(draft, family, preview, name) {
  const { goal, seed, kind, measure, methods, repetitions } = draft;
  const base = { ...family, split: preview.split, ...shownOnly(draft, preview) };
  if (goal && applies("model.threshold", preview)) {
    base.model.threshold = !(goal in AMOUNTS) ? goal : goal === "probability" ? amountOf(draft) : { [goal]: amountOf(draft) };
  }
  if (kind !== "sweep") return { ...base, seed, data: preview.data };
  // A data set's name becomes a folder's.
  const label = name.match(/[\p{L}\p{N}_]+/gu)?.join("-").slice(0, 40).replace(/-$/, "") ?? "table";
  const missing = applies("data.blank", preview) ? blanks(draft) : [0];
  return { base, seed, measure, methods, repetitions, missing, datasets: { [label]: preview.data } };
}

/** The reverse: a submitted config as part of a draft. One that came as YAML has its numbers as text. */
export function fromConfig(config) {
  const { base = {}, seed, measure, datasets, missing = 0, methods = ["evolution"], repetitions = 1 } = config;
  const run = !datasets ? config : {
    ...base,
    ...{ kind: "sweep", seed, measure, repetitions, data: { ...base.data, ...Object.values(datasets)[0] } },
    ...{ methods: Array.isArray(methods) ? methods : Object.keys(methods), missing: [missing].flat().map(percent).join(", ") },
  };
  const { threshold, ...model } = run.model ?? {};
  const [goal, amount] = !threshold ? [] : typeof threshold === "object" ? Object.entries(threshold).find(([, each]) => each) : isNaN(threshold) ? [threshold] : ["probability", threshold];
  return { ...run, model, split: run.split ?? {}, search: run.search ?? {}, goal, amount: amount && (goal === "cost_ratio" ? String(amount) : percent(amount)) };
}
