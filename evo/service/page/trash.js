// The deleted runs, which can be restored for a while.

import { get, request } from "./api.js";
import { showProblem } from "./reading.js";
import { ask, byId, fillTable, make, refresh, when } from "./tools.js";

export async function showDeleted(signal) {
  const rows = (await get("api/deleted", signal)).map(({ id, name, until }) => {
    const path = `api/deleted/${encodeURIComponent(id)}`;
    // With the id as its value, a button is never taken for that of another run with the same name.
    const button = (text, act) => make("button", { value: id, ariaLabel: `${text} ${name}`, onclick: attempt(act) }, text);
    const erase = async () => (await ask(`Erase “${name}” for good? This cannot be undone.`, "Erase")) && request(path, { method: "DELETE" });
    const buttons = [button("Restore", () => request(`${path}/restore`, { method: "POST" })), button("Erase", erase)];
    return [name, when(until), make("div", { className: "actions" }, ...buttons)];
  });
  fillTable(byId("deleted"), ["Name", "Kept until", ""], rows);
  byId("trash").hidden = !rows.length;
}

const attempt = (act) => async ({ detail: clicks }) => {
  if (clicks > 1) return; // the second half of a double click may land on the next run's button
  showProblem("trash-problem", null);
  await act().catch((error) => showProblem("trash-problem", error));
  refresh();
};
