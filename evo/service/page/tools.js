// What every view uses. Users' text reaches the page only through `make` and `textContent`, never as markup.

import { inPageWords } from "./words.js";

export const byId = (id) => document.getElementById(id);
export const linkTo = (view, ...ids) => `#${new URLSearchParams(ids.map((id) => [view, id]))}`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const refresh = () => dispatchEvent(new Event("evo-changed"));

/** A number to so many significant digits, with its whole part in full. */
export function short(value, digits = 4) {
  if (typeof value !== "number") return value == null ? "–" : String(value);
  if (Math.abs(value) >= 10 ** digits && Math.abs(value) < 1e15) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(digits)));
}

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const badge = (state) => make("span", { className: `state ${state}` }, state);

export function tell(id, text) {
  Object.assign(byId(id), { textContent: text ?? "", hidden: !text });
}

export function listNotes(id, notes) {
  byId(id).replaceChildren(...notes.map((note) => make("li", {}, inPageWords(note))));
}

/** Gives a menu these `[value, text]` options and selects `chosen`. One that has them is left alone. */
export function offer(menu, options, chosen) {
  const held = [...menu.options].map(({ value, text }) => [value, text]);
  if (JSON.stringify(held) !== JSON.stringify(options)) {
    menu.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }
  menu.value = chosen ?? "";
  if (menu.selectedIndex < 0) menu.selectedIndex = 0;
}

/** Only what differs is replaced, so the focus and a click under way survive a refresh. */
export function patch(parent, children) {
  children.forEach((child, at) => {
    const old = parent.children[at];
    if (!old) parent.append(child);
    else if (["TR", "THEAD", "TBODY"].includes(old.tagName)) patch(Object.assign(old, { className: child.className }), [...child.children]);
    else if (!old.isEqualNode(child)) {
      const hadFocus = old.contains(document.activeElement);
      old.replaceWith(child);
      if (hadFocus) child.querySelector("a, button, input, select")?.focus();
    }
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

/** With `order`, which is `{ by, descending }`, a click on a heading changes it. A table without rows is hidden. */
export function fillTable(table, header, rows, order = null) {
  const heading = (name) => {
    if (!order || !name) return make("th", {}, name);
    const onclick = () => {
      Object.assign(order, { by: name, descending: order.by === name && !order.descending });
      refresh();
    };
    const ariaSort = order.by !== name ? null : order.descending ? "descending" : "ascending";
    return make("th", { ariaSort }, make("button", { onclick }, name));
  };
  const cell = (content, at) => {
    const element = make("td", typeof content === "string" ? { title: content } : {}, content);
    if (typeof header[at] === "string") element.dataset.label = header[at]; // a phone shows it beside the cell
    return element;
  };
  const lines = rows.map((row) => make("tr", {}, ...row.map(cell)));
  table.style.setProperty("--sides", header.length - 1);
  patch(table, [make("thead", {}, make("tr", {}, ...header.map(heading))), make("tbody", {}, ...lines)]);
  if (table.parentElement) table.parentElement.hidden = !rows.length;
  return table;
}

/** The chart library is large, so it is fetched when the first plot is due. */
let plotting = null;
export async function showPlots(id, plots) {
  const load = (name) => new Promise((onload, onerror) =>
    document.head.append(make("script", { src: `${document.body.dataset.plots}/${name}`, async: false, onload, onerror })));
  byId(id).hidden = !plots.length;
  if (plots.length) plotting ??= Promise.all(["plotly.min.js", "plots.js"].map(load)).catch(() => (plotting = null));
  await plotting;
  window.evoPlots?.show(byId(id), plots);
}

/** Resolves to what was typed, or to true without a `field`; to null if it is cancelled. */
export function ask(question, verb, field = null) {
  const [dialog, reply] = [byId("asking"), byId("reply")];
  [byId("question").textContent, byId("confirm").textContent, dialog.returnValue] = [question, verb, ""];
  Object.assign(reply, { type: "text", min: "", pattern: ".*\\S.*", title: "It cannot be blank.", hidden: !field, disabled: !field }, field);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue !== "yes" ? null : field ? reply.value : true);
  });
}
