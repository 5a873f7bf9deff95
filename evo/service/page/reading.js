// Questions about a file, and the controls that settle them, for training and for predicting alike.

import { byId, make, offer } from "./tools.js";
import { inPageWords } from "./words.js";

const FLAGS = { true: true, false: false };

/** Puts the reading options into the element `id`. They edit the object that `options()` gives. */
export function readingControls(id, options, onChange) {
  byId(id).append(byId("reading").content.cloneNode(true));
  const controls = [...byId(id).querySelectorAll("[name]")];
  for (const control of controls) {
    control.onchange = () => {
      const { name, value } = control;
      if (!value.trim()) delete options()[name];
      else if (name === "missing") options().missing = value.split(";").map((word) => word.trim()).filter(Boolean);
      else options()[name] = name === "sheet" ? value : (FLAGS[value] ?? value);
      onChange();
    };
  }
  return {
    clear: () => controls.forEach(({ name }) => delete options()[name]),
    show(sheets) {
      const [sheet] = controls;
      offer(sheet, [["", "worked out"], ...sheets.map((name) => [name, name])]);
      sheet.parentElement.hidden = !sheets.length;
      for (const control of controls) {
        const value = options()[control.name] ?? "";
        control.disabled = typeof value === "object" && !Array.isArray(value); // set by column, in a config
        control.value = control.disabled ? "by column" : [value].flat().join("; ");
      }
      byId(id).hidden = false;
      byId(id).open ||= sheets.length > 1 || controls.some(({ value }) => value);
    },
  };
}

/** Shows an error in the element `id`, with a control for each fix that has choices and that `canApply`. */
export function showProblem(id, error, apply = null, canApply = () => true) {
  const fixes = (error?.fixes ?? []).filter(({ setting }) => apply && canApply(setting));
  byId(id).hidden = !error;
  byId(id).replaceChildren(make("p", {}, inPageWords(error?.message ?? "")), ...fixes.map((fix) => fixControl(fix, apply)));
}

function fixControl({ purpose, setting, choices }, apply) {
  const words = purpose[0].toUpperCase() + purpose.slice(1);
  const button = (text, choice) => make("button", { type: "button", onclick: () => apply(setting, choice) }, text);
  const row = (...parts) => make("div", { className: "actions" }, ...parts);
  if (!choices.length) return make("p", {}, `You could ${purpose}.`);
  if (choices.length === 1) return row(button(words, choices[0]));
  if (choices.length <= 4) return row(`${words}:`, ...choices.map((choice) => button(choiceName(setting, choice), choice)));
  const menu = make("select", { ariaLabel: words, onchange: () => apply(setting, choices[menu.selectedIndex - 1]) });
  menu.append(new Option("choose one"), ...choices.map((choice) => new Option(choice)));
  return row(`${words}:`, menu);
}

/** As the reading option's own menu words it. */
function choiceName(setting, choice) {
  const menu = [...byId("reading").content.querySelectorAll("select")].find(({ name }) => setting === `data.${name}`);
  return [...(menu?.options ?? [])].find(({ value }) => value === String(choice))?.text ?? String(choice);
}

/** Sets `data.KEY` or `data.types.COLUMN` in a config's section `data`. Lists grow. */
export function applyToData(data, setting, choice) {
  const [, key, ...column] = setting.split(".");
  if (key === "types") data.types = { ...data.types, [column.join(".")]: choice };
  else if (key === "missing" && data.missing?.constructor === Object) data.missing["*"] = [data.missing["*"] ?? [], choice].flat();
  else if (["drop", "missing"].includes(key)) data[key] = [data[key] ?? [], choice].flat();
  else data[key] = choice;
}
