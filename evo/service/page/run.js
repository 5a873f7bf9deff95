// One run or sweep: how it stands, and what can be done with it.

import { get, request, runPath, send } from "./api.js";
import { showProblem } from "./reading.js";
import { better, fillMeasures, holdoutName, scoreName } from "./scores.js";
import { showCells } from "./sweep.js";
import { ask, byId, fillTable, linkTo, listNotes, make, refresh, short, showPlots, tell, when } from "./tools.js";
import * as trials from "./trials.js";
import * as using from "./using.js";
import { inPageWords } from "./words.js";

let [id, run, drawn] = [null, null, ""];

export function open([chosen]) {
  [id, run, drawn] = [chosen, null, ""];
  showProblem("run-problem", null);
  for (const plots of ["model-plots", "trial-plots"]) showPlots(plots, []);
  [byId("log").textContent, byId("trying").hidden] = ["", true];
  trials.open();
  using.open(id);
}

export async function update(signal) {
  const before = run;
  run = await get(runPath(id), signal);
  if (run.state !== before?.state) showProblem("run-problem", null);
  showHeader();
  if (drawn !== JSON.stringify(run)) {
    const details = await get(`${runPath(id)}/details`, signal).catch((error) => (error.status ? null : Promise.reject(error)));
    showFigures(details);
    showDetails(details ?? { measures: [], uses: [], members: [], features: [], columns: [], notes: [], settings: {} });
    await showCells(run, signal);
    byId("run").hidden = false;
    const hasPlots = details?.uses.includes("explanations");
    showPlots("model-plots", hasPlots ? await get(`${runPath(id)}/model-plots`, signal) : []);
    drawn = JSON.stringify(run);
  }
  if (byId("logging").open) await showLog(signal);
  await trials.update(run, signal);
}

function showHeader() {
  const { name, state, message, files, actions, table, target, family, kind, sweep } = run;
  [document.title, byId("title").textContent] = [`${name} · evo`, name];
  byId("identity").textContent = [table, target.length && `predicts ${target.join(", ")}`, `${family} ${kind}`, when(run.created)].filter(Boolean).join(" · ");
  Object.assign(byId("state"), { className: `state ${state}`, textContent: state });
  Object.assign(byId("owner"), { href: linkTo("run", sweep), hidden: !sweep });
  tell("message", message && inPageWords(message));
  byId("message").className = state === "failed" ? "problem" : "notice";
  for (const control of byId("actions").children) control.hidden = !actions.includes(control.id);
  Object.assign(byId("report"), { href: `${runPath(id)}/report`, hidden: !run.progress });
  byId("restart").href = linkTo("new", id);
  const links = files.map((file) => [file, `files/${file}?named=true`]).concat(run.progress ? [["report.html", "report?download=true"]] : []);
  if (byId("files").dataset.shown === (byId("files").dataset.shown = JSON.stringify([id, links]))) return;
  byId("files").replaceChildren(...links.map(([file, path]) => make("a", { href: `${runPath(id)}/${path}` }, file)));
}

function showFigures(details) {
  const { progress, score, state } = run;
  const [done, total] = progress?.kind === "sweep" ? [progress.finished, progress.cells] : [progress?.generation, progress?.generations];
  Object.assign(byId("bar"), { max: total || 1, value: done ?? 0, hidden: state === "finished" || !total });
  const figures = [progress ? [progress.kind === "sweep" ? "cells finished" : "generation", total ? `${done} of ${total}` : done] : ["progress", "not begun"]];
  if (progress?.kind === "sweep") figures.push(["failed cells", Object.keys(progress.failed).length]);
  if (progress?.kind === "run") figures.push(["trials", progress.evaluations], ["best fitness", progress.best_fitness]);
  if (score) {
    const asides = [score.low != null && `95% interval ${short(score.low)} to ${short(score.high)}`, score.method && `mean of ${score.method}, the best method`, better(score.is_maximised)];
    const harder = score.holdouts.map((each) => [`${scoreName(score)} on ${holdoutName(each)}`, each.test[score.measure], each.rows && `${short(each.rows)} rows`]);
    figures.unshift([`test ${scoreName(score)}`, score.value, asides.filter(Boolean).join("; ")], ...harder);
  }
  const faults = Object.values(progress?.faults ?? {}).reduce((sum, count) => sum + count, 0);
  if (faults) figures.push(["faults survived", faults]);
  byId("figures").replaceChildren(...figures.map(([label, value, aside]) =>
    make("div", {}, make("dt", {}, label), make("dd", {}, short(value), make("small", {}, aside || "")))));

  const { ending, model_generation, model_choice, held_rows, decision: { positive, found, missed, false_alarms, threshold } = {} } = details ?? {};
  tell("ending", [
    ending,
    model_generation != null && `Its model is from generation ${model_generation}.`,
    model_choice,
    positive && `At a threshold of ${short(threshold ?? 0.5)}, it finds ${found} of the ${found + missed} test rows of “${positive}”; false alarms: ${false_alarms}.`,
    held_rows && `The model holds ${held_rows} training rows, so share it only with those who may see the data.`,
  ].filter(Boolean).join(" "));
}

function showDetails({ measures, uses, model_generation, onnx_refusal, members, features, columns, notes, settings }) {
  fillMeasures("measures", measures, run.score?.holdouts);
  using.showModel(uses, model_generation ?? null);
  tell("no-onnx", onnx_refusal && inPageWords(onnx_refusal));
  fillTable(byId("members"), ["Weight", "Member of the ensemble"], members.map(({ weight, architecture }) => [`${short(100 * weight, 3)}%`, architecture]));
  fillTable(byId("constructed"), ["Gain", "Constructed column"], features.map(({ formula, gain }) => [short(gain, 3), formula]));
  byId("makeup").hidden = !members.length && !features.length;
  listNotes("run-notes", notes);
  fillTable(byId("run-columns"), ["Column", "Understood as"], columns);
  const set = Object.entries(settings).filter(([key, value]) => value != null && key !== "data.source");
  fillTable(byId("settings"), ["Setting", "Value"], set.map(([key, value]) => [key, JSON.stringify(value)]));
  byId("reading-back").hidden = !set.length && !columns.length;
}

async function showLog(signal) {
  const [log, text] = [byId("log"), (await (await request(`${runPath(id)}/log`, { signal })).text()) || "Nothing yet."];
  if (text === log.textContent) return;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  log.textContent = text;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

// Each acts on the run that it is given, which is the one that was shown at the click.
const ACTIONS = {
  stop: ({ id }) => send(`${runPath(id)}/stop`),
  resume: ({ id }) => send(`${runPath(id)}/resume`),
  retry: ({ id, sweep }) => send(`${runPath(sweep ?? id)}/resume`),
  async extend({ id, name, progress: { generation: done } }) {
    const field = { type: "number", min: done + 1, value: 2 * done };
    const generations = await ask(`“${name}” has done ${done}. How many generations in all?`, "Extend", field);
    if (generations) await send(`${runPath(id)}/resume`, { generations });
  },
  async rename({ id, name: old }) {
    const name = await ask(`The new name of “${old}”`, "Rename", { value: old, maxLength: 200 });
    if (name) await send(runPath(id), { name }, { method: "PATCH" });
  },
  async delete(doomed) {
    const question = `Delete “${doomed.name}” with its model and all its files? It can be restored for ${document.body.dataset.deletedDays} days.`;
    if (!(await ask(question, "Delete"))) return;
    await request(runPath(doomed.id), { method: "DELETE" });
    if (doomed.id === id && !byId("run").hidden) location.replace("#runs");
  },
};
let isActing = false;
for (const [name, act] of Object.entries(ACTIONS)) {
  byId(name).onclick = async ({ detail: clicks }) => {
    const shown = run;
    if (!shown || isActing || clicks > 1) return; // the second half of a double click may land on another button
    isActing = true;
    showProblem("run-problem", null);
    await act(shown).catch((error) => shown.id === id && showProblem("run-problem", error));
    isActing = false;
    refresh();
  };
}
byId("logging").ontoggle = refresh;
