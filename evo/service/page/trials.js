// A run's trials as they come: a table that the service sorts, and their plots.

import { get, runPath } from "./api.js";
import { byId, fillTable, refresh, short, showPlots } from "./tools.js";

const PAGE_ROWS = 50;
const PLOT_EVERY = 4000; // milliseconds, while it runs: the plots take the service some work
const order = {};
let offset, sorted, listed, plotted, plottedAt;

export function open() {
  Object.assign(order, { by: "fitness", descending: false });
  [offset, sorted, listed, plotted, plottedAt] = [0, "", "", "", 0];
}

export async function update({ id, progress, state }, signal) {
  if (progress?.kind !== "run") return;
  if (sorted !== (sorted = JSON.stringify(order))) offset = 0;
  const stage = `${progress.evaluations} ${state}`;
  const query = new URLSearchParams({ sort: order.by, descending: order.descending, offset, limit: PAGE_ROWS });
  if (listed !== `${stage} ${query}`) {
    const { total, columns, rows } = await get(`${runPath(id)}/trials?${query}`, signal);
    // Most genes are inactive in most trials.
    const inUse = (_, at) => columns[at] === order.by || rows.some((row) => (row[at] ?? "") !== "");
    const cells = rows.map((row) => row.filter(inUse).map((cell) => (cell == null ? "" : short(cell))));
    fillTable(byId("trials"), columns.filter(inUse), cells, order);
    byId("trial-count").textContent = `${offset + 1} to ${offset + rows.length} of ${total.toLocaleString("en")}`;
    [byId("trying").hidden, byId("earlier").hidden, byId("later").hidden] = [!total, !offset, offset + PAGE_ROWS >= total];
    listed = `${stage} ${query}`;
  }
  if (plotted !== stage && (state !== "running" || Date.now() - plottedAt > PLOT_EVERY)) {
    showPlots("trial-plots", await get(`${runPath(id)}/plots`, signal));
    [plotted, plottedAt] = [stage, Date.now()];
  }
}

for (const [button, step] of [["earlier", -PAGE_ROWS], ["later", PAGE_ROWS]]) {
  byId(button).onclick = () => {
    offset = Math.max(0, offset + step);
    refresh();
  };
}
