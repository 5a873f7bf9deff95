// Scores as every view shows them: with the way that is better, and beside them those on harder rows.

import { byId, fillTable, make, short } from "./tools.js";
import { measureName } from "./words.js";

export const better = (isMaximised) => (isMaximised == null ? "" : `${isMaximised ? "higher" : "lower"} is better`);
export const scoreName = ({ measure, positive }) => measureName(measure) + (positive == null ? "" : ` of “${positive}”`);
export const holdoutName = ({ kind, column }) => (kind === "later" ? `later rows${column ? ` by ${column}` : ""}` : column ? `new values of ${column}` : "new entities");

/** The less, the better the score. */
export const lossOf = ({ value, is_maximised }) => (is_maximised ? -value : value);

/** The places of the best of these scores, unless nothing tells them apart. */
export function bestOf(scores) {
  if (scores.some((score) => score?.is_maximised === null)) return [];
  const losses = scores.map((score) => (score ? lossOf(score) : Infinity));
  const [least, distinct] = [Math.min(...losses), new Set(losses.filter(isFinite))];
  return distinct.size < 2 ? [] : losses.flatMap((loss, at) => (loss === least ? [at] : []));
}

export const bestMark = (title) => make("b", { className: "best", title }, "best");

export function scoreCell(score, isBest = false) {
  if (!score) return "";
  const { measure, value, is_maximised, method, holdouts } = score;
  const asides = [better(is_maximised), method && `mean of ${method}, the best method`].filter(Boolean).join("; ");
  return make("div", { className: "score" },
    make("div", {}, `${scoreName(score)} `, make("b", {}, short(value)), isBest ? bestMark("Of the runs with this measure and these test rows") : ""),
    ...holdouts.map((each) => make("div", {}, `${holdoutName(each)}: `, make("b", {}, short(each.test[measure])))),
    make("small", {}, asides));
}

export const measureLabel = (name, isMaximised) => make("span", {}, name, " ", make("small", {}, better(isMaximised)));

export function fillMeasures(id, measures, holdouts = [], rows = "test rows") {
  const lines = measures.map(({ name, test, baseline, is_maximised }) =>
    [measureLabel(measureName(name), is_maximised), ...[test, ...holdouts.map((each) => each.test[name]), baseline].map((value) => short(value))]);
  fillTable(byId(id), ["Measure", `On ${rows}`, ...holdouts.map((each) => `On ${holdoutName(each)}`), "Baseline"], lines);
}
