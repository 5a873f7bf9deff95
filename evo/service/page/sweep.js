// A sweep's cells, each of which opens as a run, and its summary.

import { get, request, runPath } from "./api.js";
import { scoreCell } from "./scores.js";
import { badge, byId, fillTable, linkTo, make, short } from "./tools.js";

export async function showCells({ id, kind, state, files }, signal) {
  const cells = kind === "sweep" ? await get(`${runPath(id)}/cells`, signal) : [];
  const hasSummary = state !== "running" && files.includes("summary.md");
  const summary = hasSummary ? await (await request(`${runPath(id)}/files/summary.md`, { signal })).text() : "";
  const rows = cells.toSorted((a, b) => (b.state === "failed") - (a.state === "failed")).map((cell) => {
    return [
      make("a", { href: linkTo("run", cell.id) }, `${cell.method} on ${cell.dataset}`),
      badge(cell.state),
      cell.cause?.split("\n")[0] ?? scoreCell(cell.score),
      `${short(100 * cell.missing)}%`,
      String(cell.repetition),
    ];
  });
  fillTable(byId("cells"), ["Cell", "State", "Outcome", "Blanked", "Repetition"], rows);
  [byId("celling").hidden, byId("summary").hidden] = [!rows.length, !summary];
  byId("summary").replaceChildren(...(summary ? summaryBlocks(summary) : []));
}

/** summary.md has only titles, tables and captions. */
function summaryBlocks(markdown) {
  const plain = (text) => text.replace(/\\(.)/g, "$1");
  return markdown.trim().split("\n\n").map((block) => {
    if (block.startsWith("## ")) return make("h2", {}, plain(block.slice(3)));
    if (!block.startsWith("| ")) return make("small", {}, block);
    const [header, , ...rows] = block.split("\n").map((line) => line.slice(2, -2).split(" | ").map(plain));
    return make("div", { className: "scroll" }, fillTable(make("table", { className: "labelled" }), header, rows));
  });
}
