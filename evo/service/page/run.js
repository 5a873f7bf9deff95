// One run or sweep: how it stands, and what can be done with it.

import { fitnessChart } from "./chart.js";
import {
  byId, listNotes, make, makeTable, parseCsv, post, reporting, request, runPath, sendTable, short, tell,
} from "./tools.js";

const PREVIEW_ROWS = 5;
const MEASURES_SHOWN = 2; // the report has them all
const MEASURES = { rmse: "RMSE", mae: "MAE", nll: "NLL" };
let shown = null;

export function stepsOf({ progress }) {
  if (!progress) return { done: 0, total: 1, text: "" };
  const [done, total, noun] =
    progress.kind === "run"
      ? [progress.generation, progress.generations, "generations"]
      : [progress.finished, progress.cells, "cells"];
  if (total === null) return { done: progress.state === "finished" ? 1 : 0, total: 1, noun, text: `${done} ${noun}` };
  return { done, total, noun, text: `${done} / ${total} ${noun}` };
}

export async function showRun(run) {
  const hasChanged = JSON.stringify(run) !== JSON.stringify(shown);
  if (run.id !== shown?.id) clear();
  shown = run;
  if (hasChanged) {
    showHeader(run);
    await showProgress(run).catch((error) => {
      shown = { id: run.id }; // so that the next poll tries again
      throw error;
    });
  }
  if (byId("logging").open) await showLog();
}

function clear() {
  for (const id of ["run-problem", "use-problem"]) tell(id, "");
  byId("course").hidden = byId("summary").hidden = true;
  byId("log").textContent = byId("rows").value = "";
  byId("figures").replaceChildren();
  clearAnswer();
}

function showHeader({ id, name, kind, created, state, message, progress, files }) {
  const when = new Date(created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  byId("title").textContent = name;
  byId("identity").textContent = `${kind} ${id} · ${when}`;
  Object.assign(byId("state"), { className: `state ${state}`, textContent: state });
  tell("message", message);
  byId("message").className = state === "failed" ? "problem" : "notice";
  byId("stop").hidden = !["waiting", "running"].includes(state);
  byId("resume").hidden = !["stopped", "failed"].includes(state);
  Object.assign(byId("report"), { href: `${runPath(id)}/report`, hidden: !progress });
  byId("model").href = `${runPath(id)}/files/model.npz`;
  byId("model").hidden = byId("using").hidden = !files.includes("model.npz");
  byId("imputations").hidden = progress?.family !== "causal";
  byId("files").replaceChildren(...files.map((file) => make("a", { href: `${runPath(id)}/files/${file}` }, file)));
}

async function showProgress(run) {
  const fetchFile = async (name) => (await request(`${runPath(run.id)}/files/${name}`)).text();
  const hasResult = run.progress?.test && run.files.includes("result.json");
  // Python writes numbers that JSON lacks.
  const result = hasResult && JSON.parse((await fetchFile("result.json")).replace(/(?<=: )(NaN|-?Infinity)\b/g, "null"));
  const history = run.files.includes("history.csv") && parseCsv(await fetchFile("history.csv"));
  const summary = run.state !== "running" && run.files.includes("summary.md") && (await fetchFile("summary.md"));
  if (run.id !== shown.id) return;

  byId("summary").hidden = !summary;
  byId("summary").replaceChildren(...(summary ? summaryBlocks(summary) : []));
  const { done, total } = stepsOf(run);
  Object.assign(byId("bar"), { max: total, value: done, hidden: run.state === "finished" });
  byId("figures").replaceChildren(
    ...figuresOf(run, result?.baseline).map(([label, value, aside = ""]) =>
      make("div", {}, make("dt", {}, label), make("dd", {}, value, " ", make("small", {}, aside))),
    ),
  );
  const chart = history && fitnessChart(history, total);
  byId("course").hidden = !chart;
  byId("chart").replaceChildren(chart || "");
}

function figuresOf(run, baseline) {
  const { progress } = run;
  if (!progress) return [["progress", "not begun"]];
  const { done, total, noun } = stepsOf(run);
  const steps = [noun, done, `of ${total}`];
  if (progress.kind === "sweep") return [steps, ["failed cells", Object.keys(progress.failed).length]];
  const faults = Object.values(progress.faults).reduce((sum, count) => sum + count, 0);
  const tests = Object.entries(progress.test ?? {}).slice(0, MEASURES_SHOWN).map(([name, value]) => [
    `test ${MEASURES[name] ?? name.replaceAll("_", " ")}`,
    short(value),
    `baseline ${short(baseline?.[name])}`,
  ]);
  return [
    steps,
    ["genomes trained", progress.evaluations.toLocaleString("en")],
    ["best fitness", short(progress.best_fitness)],
    ...tests,
    ...(faults ? [["faults survived", faults]] : []),
  ];
}

/** A sweep's summary.md has only titles, tables and captions. */
function summaryBlocks(markdown) {
  const plain = (text) => text.replace(/\\(.)/g, "$1");
  return markdown.trim().split("\n\n").map((block) => {
    if (block.startsWith("## ")) return make("h2", {}, plain(block.slice(3)));
    if (!block.startsWith("| ")) return make("small", {}, block);
    const [header, , ...rows] = block.split("\n").map((line) => line.slice(2, -2).split(" | ").map(plain));
    return make("div", { className: "scroll" }, makeTable(header, rows));
  });
}

async function showLog() {
  const { id } = shown;
  const text = (await (await request(`${runPath(id)}/log`)).text()) || "Nothing yet.";
  const log = byId("log");
  if (id !== shown.id || text === log.textContent) return;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  log.textContent = text;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

function clearAnswer() {
  URL.revokeObjectURL(byId("answer").href);
  byId("answer").hidden = byId("preview").hidden = true;
  byId("predictions").disabled = byId("imputations").disabled = !byId("rows").files.length;
  listNotes("remarks", []);
}

async function useModel(part) {
  const { id } = shown;
  clearAnswer();
  const response = await sendTable(`${runPath(id)}/${part}`, byId("rows").files[0]);
  const csv = await response.blob();
  const [header = [], ...rows] = parseCsv(await csv.slice(0, 1e6).text(), PREVIEW_ROWS + 1);
  if (id !== shown.id) return;
  const brief = (cell) => (/^-?\d+\.\d{7,}(e-\d+)?$/.test(cell) ? Number(cell).toFixed(4) : cell);
  byId("preview").replaceChildren(makeTable(header, rows.map((row) => row.map(brief))));
  Object.assign(byId("answer"), { href: URL.createObjectURL(csv), download: `${part}.csv` });
  byId("answer").hidden = byId("preview").hidden = false;
  const cut = rows.length === PREVIEW_ROWS ? [`These are the first ${PREVIEW_ROWS} rows. The CSV has them all.`] : [];
  listNotes("remarks", [...cut, ...JSON.parse(response.headers.get("Evo-Notes"))]);
}

for (const act of ["stop", "resume"]) {
  byId(act).onclick = () =>
    reporting("run-problem", async () => {
      await post(`${runPath(shown.id)}/${act}`);
      dispatchEvent(new Event("evo-changed"));
    });
}
for (const part of ["predictions", "imputations"]) {
  byId(part).onclick = () => reporting("use-problem", () => useModel(part));
}
byId("rows").onchange = clearAnswer;
byId("logging").ontoggle = () => dispatchEvent(new Event("evo-changed"));
