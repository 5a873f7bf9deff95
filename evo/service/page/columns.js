// The form's table of columns: what the user makes of each, and how the service understands them.

import { byId, make, offer } from "./tools.js";

const listOf = (value) => [value ?? []].flat();
const toggled = (list, name, isIn) => [...listOf(list).filter((each) => each !== name), ...(isIn ? [name] : [])];

/** Its controls edit `data`, a config's section, and then call `onChange`. */
export function showColumns(preview, data, onChange) {
  const names = preview.columns.map(({ name }) => name);
  const edit = (change) => (event) => {
    change(event.target);
    onChange();
  };
  // The options are positions, since a column may be called anything.
  const places = names.map((name, at) => [String(at), name]);
  const targets = preview.target.length ? preview.target : listOf(preview.data.target);
  const several = targets.length > 1 ? [["several", targets.join(", ")]] : [];
  const chosen = data.task === "completion" ? "none" : several[0]?.[0] ?? String(names.indexOf(targets[0]));
  offer(byId("target"), [["", "choose one"], ...several, ...places, ["none", "none: learn the columns themselves"]], chosen);
  byId("target").onchange = edit(({ value }) => {
    data.target = value === "several" ? targets : listOf(names[value]);
    if (value === "none" || data.task === "completion") data.task = value === "none" ? "completion" : undefined;
  });
  byId("task").value = data.task === "auto" ? "" : (data.task ?? "");
  byId("task").parentElement.hidden ||= chosen === "none";
  byId("task").onchange = edit(({ value }) => (data.task = value || undefined));
  offer(byId("condition"), [["", "none: I tick the action columns"], ...places], String(names.indexOf(data.condition)));
  byId("condition").onchange = edit(({ value }) => Object.assign(data, { condition: names[value], actions: undefined }));

  const hasActions = preview.accepted.includes("data.actions") && !preview.data.condition;
  byId("action").hidden = !hasActions;
  byId("size").textContent = `${preview.rows.toLocaleString("en")} rows, ${names.length} columns`;
  // The rows are kept while the table is the same, and with them the keyboard's focus.
  const body = byId("columns");
  if (body.dataset.names !== (body.dataset.names = JSON.stringify(names))) body.replaceChildren(...names.map(emptyRow));
  preview.columns.forEach(({ name, understood_as, left_out_because, examples }, at) => {
    const row = body.children[at];
    const [use, action, type] = row.querySelectorAll("input, select");
    const [isDropped, kind] = [listOf(data.drop).includes(name), own(preview.kinds, name)];
    const leads = targets.includes(name) || name === preview.data.condition;
    const isAside = !understood_as && [preview.data.weight, preview.split.group, preview.split.time].includes(name);
    const isFixed = !preview.accepted.includes("data.drop") || isAside || (!kind && !understood_as && !isDropped);
    Object.assign(use, { checked: Boolean(understood_as) && !isDropped, disabled: isFixed || (leads && !isDropped) });
    use.onchange = edit(({ checked }) => {
      data.drop = toggled(data.drop, name, !checked);
      // A column that was taken for an ID is kept once it is given a type.
      if (checked && !isDropped) data.types = { ...data.types, [name]: kind };
    });
    action.parentElement.hidden = !hasActions;
    action.checked = listOf(data.actions).includes(name);
    action.onchange = edit(({ checked }) => (data.actions = toggled(data.actions, name, checked)));
    Object.assign(type, { value: own(data.types, name) ?? "", disabled: isFixed || isDropped });
    type.onchange = edit(({ value }) => (data.types = { ...data.types, [name]: value || undefined }));
    row.children[4].textContent = row.children[4].title = understood_as ?? (isAside ? "not a feature" : ["left out", left_out_because].filter(Boolean).join(": "));
    row.children[5].firstChild.textContent = examples.join(" · ");
    row.className = leads ? "target" : understood_as ? "" : "unused";
  });
}

/** A column may be called `constructor`. */
const own = (record, name) => (Object.hasOwn(record ?? {}, name) ? record[name] : undefined);

function emptyRow(name) {
  const boxes = [`Use ${name}`, `${name} is an action`].map((ariaLabel) => make("input", { type: "checkbox", ariaLabel }));
  const type = Object.assign(byId("types").content.firstElementChild.cloneNode(true), { ariaLabel: `Type of ${name}` });
  return make("tr", {}, ...[...boxes, name, type, "", make("small")].map((cell) => make("td", {}, cell)));
}
