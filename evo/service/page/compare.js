// Runs side by side: their scores, and the settings in which they differ.

import { get } from "./api.js";
import { badge, byId, fillTable, linkTo, make, measureName, short, showPlots, tell, when } from "./tools.js";

let [ids, isSettled] = [[], false];

export function open(chosen) {
  [ids, isSettled] = [chosen, false];
}

export async function update(signal) {
  if (isSettled) return;
  const { runs, details, cautions, plots } = await get(`api/comparison?${linkTo("run", ...ids).slice(1)}`, signal);
  const line = (name, cell) => [name, ...runs.map((run, at) => cell(run, details[at]))];
  const measures = new Set(details.flatMap((each) => each.measures.map(({ name }) => name)));
  const settings = [...new Set(details.flatMap((each) => Object.keys(each.settings)))]
    .filter((key) => key !== "data.source")
    .map((key) => line(key, (_, each) => JSON.stringify(each.settings[key]) ?? "–"));
  fillTable(byId("sides"), line("", (run) => make("a", { href: linkTo("run", run.id) }, `${runs.indexOf(run) + 1}. ${run.name}`)), [
    line("state", (run) => badge(run.state)),
    line("table", (run) => run.table),
    line("target", (run) => run.target.join(", ")),
    line("date", (run) => when(run.created)),
    line("trials", (run) => short(run.progress?.evaluations)),
    ...[...measures].map((name) => line(`test ${measureName(name)}`, (_, each) => short(each.measures.find((m) => m.name === name)?.test))),
    ...settings.filter(([, ...cells]) => new Set(cells).size > 1),
  ]);
  tell("cautions", cautions.join("\n"));
  showPlots("compare-plots", plots);
  isSettled = runs.every(({ state }) => ["finished", "failed", "stopped"].includes(state));
}
