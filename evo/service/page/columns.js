// The form's table of columns: what the user makes of each, and how the service understands them.

import { byId, listNotes, make, post, reporting, valueOf } from "./tools.js";

const NONE = "none"; // the other choices of a target or a condition are the columns' positions
let table = null; // { source, names, dropped, actions }
let latest = 0;

export const isActing = () => valueOf("family") === "interventions";
export const currentSource = () => table?.source;
const hasActionColumns = () => isActing() && valueOf("condition") === NONE;
export const isArrays = (source = table.source) => /\.np[yz]$/.test(source);

export function dataSection() {
  if (isArrays()) return { source: table.source };
  const roles = isActing() ? actingRoles() : predictingRoles();
  const kept = [roles.target, roles.condition, roles.actions].flat();
  const drop = [...table.dropped].filter((name) => !kept.includes(name));
  return { source: table.source, encoding: valueOf("encoding"), ...roles, drop };
}

function predictingRoles() {
  const chosen = valueOf("target");
  const target = table.names[chosen];
  return {
    target: target === undefined ? [] : [target],
    task: chosen === NONE ? "completion" : chosen ? valueOf("task") : "auto",
  };
}

function actingRoles() {
  if (hasActionColumns()) return { actions: table.names.filter((name) => table.actions.has(name)) };
  return { condition: table.names[valueOf("condition")], control: valueOf("control") };
}

export function forgetColumns() {
  [table, latest] = [null, latest + 1];
  byId("understanding").hidden = byId("search").hidden = true;
  for (const id of ["target", "condition"]) byId(id).replaceChildren();
}

export async function showColumns(source) {
  table = { source, names: [], dropped: new Set(), actions: new Set() };
  byId("search").hidden = !isArrays();
  // A control that is out of sight must not be required.
  byId("target").disabled = isArrays() || isActing();
  byId("condition").disabled = isArrays() || !isActing();
  if (!isArrays()) await understand();
}

async function understand() {
  const turn = ++latest;
  const { condition, control, actions, ...plain } = dataSection();
  const lacksActions = isActing() && condition === undefined && !actions?.length;
  const [family, data] = lacksActions ? ["causal", plain] : [valueOf("family"), dataSection()];
  const { rows, columns, target, notes } = await post(`api/columns?family=${family}`, data);
  if (turn !== latest) return;
  if (!table.names.length) offerChoices(columns, target);
  const leading = isActing() ? [condition] : target;
  const leads = ({ name }) => leading.includes(name);
  const ordered = columns.toSorted((one, other) => leads(other) - leads(one));
  byId("columns").replaceChildren(...ordered.map((column) => columnRow(column, leads(column))));
  byId("size").textContent = `${rows.toLocaleString("en")} rows, ${columns.length} columns`;
  listNotes("notes", lacksActions ? [] : notes);
  byId("acting").hidden = !isActing();
  byId("predicting").hidden = isActing();
  byId("action").hidden = !hasActionColumns();
  byId("understanding").hidden = byId("search").hidden = false;
}

const understandAnew = () => reporting("columns-problem", understand);

function offerChoices(columns, target) {
  table.names = columns.map((column) => column.name);
  const [id, chosen, otherwise] = isActing()
    ? ["condition", undefined, "none: I tick the action columns"]
    : ["target", target[0], valueOf("family") === "causal" ? "none: only learn to fill missing values" : "none: only learn features"];
  byId(id).replaceChildren(
    new Option("choose one", ""),
    ...table.names.map((name, position) => new Option(name, position, false, name === chosen)),
    new Option(otherwise, NONE),
  );
  if (target.length > 1) understandAnew();
}

function columnRow({ name, understood_as, examples }, leads) {
  const box = (ariaLabel, checked, onTick) =>
    make("input", {
      type: "checkbox",
      ariaLabel,
      checked,
      disabled: leads,
      onchange({ target }) {
        onTick(target.checked);
        understandAnew();
      },
    });
  const { dropped, actions } = table;
  const boxes = [box(`Use ${name}`, leads || !dropped.has(name), (on) => dropped[on ? "delete" : "add"](name))];
  if (hasActionColumns()) {
    boxes.push(box(`${name} is an action`, actions.has(name), (on) => actions[on ? "add" : "delete"](name)));
  }
  const cells = [...boxes, name, understood_as ?? "left out", make("small", {}, examples.join(" · "))];
  const className = leads ? "target" : understood_as ? "" : "unused";
  return make("tr", { className }, ...cells.map((cell) => make("td", {}, cell)));
}

for (const id of ["target", "task", "condition", "control"]) byId(id).onchange = understandAnew;
