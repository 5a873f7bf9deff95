// Runs side by side: their scores, and the settings in which they differ.

import { get } from "./api.js";
import { bestMark, bestOf, holdoutName, measureLabel } from "./scores.js";
import { badge, byId, fillTable, linkTo, make, short, showPlots, tell, when } from "./tools.js";
import { measureName } from "./words.js";

let [ids, isSettled] = [[], false];

export function open(chosen) {
  [ids, isSettled] = [chosen, false];
}

export async function update(signal) {
  if (isSettled) return;
  const { runs, details, cautions, scores_compare, plots } = await get(`api/comparison?${linkTo("run", ...ids).slice(1)}`, signal);
  const line = (name, cell) => [name, ...runs.map((run, at) => cell(run, details[at]))];
  const scoreLine = (label, is_maximised, values) => {
    const best = scores_compare ? bestOf(values.map((value) => (value == null ? null : { value, is_maximised }))) : [];
    return [measureLabel(label, is_maximised), ...values.map((value, at) => make("span", {}, short(value), best.includes(at) ? bestMark("") : ""))];
  };
  const measures = new Map(details.flatMap((each) => each.measures.map(({ name, is_maximised }) => [name, is_maximised])));
  const harder = new Set(runs.flatMap(({ score }) => score?.holdouts.map(holdoutName) ?? []));
  const scores = [...measures].flatMap(([name, isMaximised]) => [
    scoreLine(`test ${measureName(name)}`, isMaximised, details.map((each) => each.measures.find((m) => m.name === name)?.test)),
    ...[...harder].map((rows) =>
      scoreLine(`${measureName(name)} on ${rows}`, isMaximised, runs.map(({ score }) => score?.holdouts.find((each) => holdoutName(each) === rows)?.test[name]))),
  ]);
  const settings = [...new Set(details.flatMap((each) => Object.keys(each.settings)))]
    .filter((key) => key !== "data.source")
    .map((key) => line(key, (_, each) => JSON.stringify(each.settings[key] ?? undefined) ?? "–"));
  fillTable(byId("sides"), line("", (run) => make("a", { href: linkTo("run", run.id) }, `${runs.indexOf(run) + 1}. ${run.name}`)), [
    line("state", (run) => badge(run.state)),
    line("table", (run) => run.table),
    line("target", (run) => run.target.join(", ")),
    ...(details.some(({ decision }) => decision.positive) ? [line("class looked for", (_, { decision }) => decision.positive ?? "–")] : []),
    ...scores,
    line("trials", (run) => short(run.progress?.evaluations)),
    line("date", (run) => when(run.created)),
    ...settings.filter(([, ...cells]) => new Set(cells).size > 1),
  ]);
  tell("cautions", cautions.join("\n"));
  showPlots("compare-plots", plots);
  isSettled = runs.every(({ state }) => ["finished", "failed", "stopped"].includes(state));
}
