// The list of runs: sorting, filtering, and ticking runs to compare.

import { get } from "./api.js";
import { bestOf, lossOf, scoreCell, scoreName } from "./scores.js";
import { badge, byId, fillTable, linkTo, make, when } from "./tools.js";
import { showDeleted } from "./trash.js";

const PAGE_ROWS = 100;
const KEYS = {
  Name: (run) => run.name,
  State: (run) => run.state,
  Score: ({ score }) => score && [scoreName(score), lossOf(score)], // so the first click puts the best on top
  Table: (run) => run.table,
  Target: (run) => run.target.join(", "),
  Family: (run) => (run.kind === "sweep" ? `${run.family} sweep` : run.family),
  Date: (run) => Date.parse(run.created),
};
const order = { by: "Date", descending: true };
const ticked = new Set();
const collator = new Intl.Collator([], { numeric: true });
let [runs, best, most] = [[], new Set(), PAGE_ROWS];

export const close = () => ticked.clear();

export async function update(signal) {
  draw(); // a new order shows at once
  runs = await get("api/runs", signal);
  const leagues = Map.groupBy(runs.filter(({ league }) => league), ({ league }) => league);
  best = new Set([...leagues.values()].flatMap((rivals) => bestOf(rivals.map(({ score }) => score)).map((at) => rivals[at].id)));
  draw();
  await showDeleted(signal);
}

/** Scores go by their measure first, since those of different measures do not compare. */
function compare(one, other) {
  if (Array.isArray(one)) return compare(one[0], other[0]) || compare(one[1], other[1]);
  return typeof one === "number" ? one - other : collator.compare(one, other);
}

function draw() {
  const [words, state, key] = [byId("filter").value.toLowerCase().split(/\s+/), byId("only").value, KEYS[order.by]];
  const text = (run) => ["Name", "Table", "Target", "Family"].map((name) => KEYS[name](run)).join(" ").toLowerCase();
  const found = runs.filter((run) => (!state || run.state === state) && words.every((word) => text(run).includes(word)));
  const sign = order.descending ? -1 : 1;
  found.sort((a, b) => (key(a) && key(b) ? sign * compare(key(a), key(b)) : !key(a) - !key(b)));
  const shown = found.slice(0, most);
  for (const id of ticked) if (!shown.some((run) => run.id === id)) ticked.delete(id); // only what is seen is compared
  fillTable(byId("list"), ["", ...Object.keys(KEYS)], shown.map(row), order);
  byId("count").textContent = !runs.length ? "none yet" : found.length < runs.length ? `${found.length} of ${runs.length}` : runs.length;
  byId("more").hidden = found.length <= most;
  const { mostCompared } = document.body.dataset;
  byId("compare-ticked").disabled = ticked.size < 2 || ticked.size > mostCompared;
  byId("compare-ticked").textContent = ticked.size > mostCompared ? `At most ${mostCompared} compare` : "Compare the ticked";
}

function row(run) {
  const onchange = ({ target }) => {
    ticked[target.checked ? "add" : "delete"](run.id);
    draw();
  };
  const box = { type: "checkbox", value: run.id, ariaLabel: `Compare ${run.name}`, defaultChecked: ticked.has(run.id), onchange };
  const failed = Object.keys(run.progress?.failed ?? {}).length;
  return [
    run.kind === "run" ? make("input", box) : "",
    make("a", { href: linkTo("run", run.id), title: run.name }, run.name),
    make("span", {}, badge(run.state), make("small", { className: "failed" }, failed ? `${failed} failed` : "")),
    scoreCell(run.score, best.has(run.id)) || (run.state === "finished" ? make("div", { className: "score" }, make("small", {}, "no test score")) : ""),
    ...["Table", "Target", "Family"].map((name) => KEYS[name](run)),
    when(run.created),
  ];
}

byId("filter").oninput = byId("only").onchange = draw;
byId("compare-ticked").onclick = () => (location.hash = linkTo("compare", ...ticked));
byId("more").onclick = () => {
  most += PAGE_ROWS;
  draw();
};
