// The form's plain settings. A control with `data-key` edits that key of the config, and shows only where it applies.

import { byId, make, measureName, offer } from "./tools.js";

const AMOUNTS = { recall: ["Share to find", 0.9], cost_ratio: ["False alarms as bad as one miss", 5], probability: ["Probability", 0.3] };
const controls = [...document.querySelectorAll("#new [data-key]")];
const placeOf = (config, key) => (key.includes(".") ? [config[key.split(".")[0]], key.split(".")[1]] : [config, key]);
const methodBoxes = ["evolution", "random", ...document.body.dataset.methods.split(" ")].map((value, at) =>
  make("input", { type: "checkbox", value, checked: at < 2 }));
byId("methods").append(...methodBoxes.map((box) => make("label", {}, box, box.value)));

export const applies = (key, preview) => !/^(data|split|model)\./.test(key) || preview.accepted.includes(key);

/** The controls edit `config`. Those that change how the table is read then call `onChange`. */
export function showSettings(config, preview, onChange) {
  const choices = {
    columns: [["", "none"], ...preview.columns.map(({ name }) => [name, name])],
    metrics: [["", "the usual"], ...preview.metrics.map((name) => [name, measureName(name)])],
    classes: [["", "worked out"], ...preview.classes.map((name) => [name, name])],
  };
  for (const label of document.querySelectorAll("#new [data-needs]")) label.hidden = !applies(label.dataset.needs, preview);
  for (const control of controls) {
    const { key, offers } = control.dataset;
    const [section, name] = placeOf(config, key);
    control.parentElement.hidden = !applies(key, preview);
    if (offers) offer(control, choices[offers], section[name]);
    else if (control !== document.activeElement) control.value = section[name] ?? "";
    control.onchange = () => {
      section[name] = control.value.trim() ? (control.type === "number" ? control.valueAsNumber : control.value) : undefined;
      if (/^(data|split)\./.test(key)) onChange();
    };
  }
  showThreshold(config.model);
  const known = new Set([...controls.map((control) => control.dataset.key), "model.threshold"]);
  const carried = Object.entries(shownOnly(config, preview)).flatMap(([section, values]) =>
    Object.entries(values)
      .filter(([name, value]) => !known.has(`${section}.${name}`) || (name === "class_weight" && typeof value === "object"))
      .map(([name, value]) => `${section}.${name} = ${JSON.stringify(value)}`));
  byId("carried").textContent = carried.length ? `Kept from the earlier run: ${carried.join(", ")}.` : "";
}

/** The sections `model` and `search`, without what does not apply to this table and family. */
export function shownOnly({ model, search }, preview) {
  const offered = { metric: preview.metrics, positive: preview.classes };
  const fits = ([name, value]) => applies(`model.${name}`, preview) && (offered[name]?.includes(value) ?? true);
  return { model: Object.fromEntries(Object.entries(model).filter(fits)), search };
}

function showThreshold(model) {
  const [goal, amount, given] = [byId("goal"), byId("amount"), model.threshold ?? ""];
  const [name, value] = typeof given === "string" ? [given] : typeof given === "number" ? ["probability", given] : Object.entries(given).find(([, each]) => each);
  [goal.value, amount.value] = [name, value ?? ""];
  amount.required = name in AMOUNTS && !goal.parentElement.hidden;
  byId("amounting").hidden = !amount.required;
  byId("amount-name").textContent = AMOUNTS[name]?.[0] ?? "";
  const choose = (number) => {
    model.threshold = goal.value === "probability" ? number : goal.value in AMOUNTS ? { [goal.value]: number } : goal.value || undefined;
    showThreshold(model);
  };
  goal.onchange = () => choose(AMOUNTS[goal.value]?.[1]);
  amount.onchange = () => choose(amount.valueAsNumber || AMOUNTS[goal.value][1]);
}

/** A run's config as a sweep's, with the form's methods, blanks and repetitions. */
export function asSweep({ data, seed, ...base }, name, measure) {
  // A data set's name becomes a folder's.
  const label = name.match(/[\p{L}\p{N}_]+/gu)?.join("-").slice(0, 40).replace(/-$/, "");
  const percentages = (!byId("missing").parentElement.hidden && byId("missing").value.trim()) || "0";
  return {
    base,
    seed,
    measure,
    datasets: { [label ?? "table"]: data },
    missing: percentages.match(/[^\s,;%]+/g)?.map((text) => (isNaN(text) ? text : text / 100)),
    methods: methodBoxes.filter((box) => box.checked).map((box) => box.value),
    repetitions: byId("repetitions").value || undefined,
  };
}

/** The reverse: fills in those controls, and gives the config of a run. */
export function fromSweep({ base = {}, seed, measure, datasets, missing = 0, methods = ["evolution"], repetitions = 1 }) {
  for (const box of methodBoxes) box.checked = (Array.isArray(methods) ? methods : Object.keys(methods)).includes(box.value);
  byId("missing").value = [missing].flat().map((share) => Number((100 * share).toPrecision(6))).join(", ");
  byId("repetitions").value = repetitions;
  return { ...base, seed, measure, data: { ...base.data, ...Object.values(datasets)[0] } };
}
