// The form for a new run. It edits one config, which outlasts a change of file or family.

import { asError, runPath, send, sendFile, takeFile, turns } from "./api.js";
import { showColumns } from "./columns.js";
import { applyToData, readingControls, showProblem } from "./reading.js";
import { asSweep, fromSweep, showSettings, shownOnly } from "./settings.js";
import { byId, linkTo, listNotes, tell } from "./tools.js";

const FAMILY_BY_SUFFIX = { npz: "carving", npy: "carving", images: "crf" }; // no other family reads these
const blank = () => ({ family: "causal", preset: "default", data: {}, split: {}, model: {}, search: {} });
let [config, preview, filename, isNamed, settled] = [blank(), null, "", false, Promise.resolve()];
const nextTurn = turns();
const reading = readingControls("table-reading", () => config.data, understand);

export const update = () => {};

/** With a run's id, the form starts from that run's settings. */
export async function open([id], signal) {
  if (!id) return;
  const { name, config: earlier, filenames } = await send(`${runPath(id)}/submission`, {}, { signal });
  byId("kind").value = earlier.datasets ? "sweep" : "run";
  config = { ...blank(), ...(earlier.datasets ? fromSweep(earlier) : earlier) };
  const { source } = config.data;
  [byId("name").value, isNamed, filename] = [`${name} again`.slice(0, 200), true, filenames[source] ?? source ?? ""];
  byId("table-name").textContent = filename || "Choose its table: the service reads only uploads.";
  [byId("sample").value, byId("more-settings").open] = ["", true];
  understand();
}

/** Runs `work`, which is given up when the next begins. Start waits for it. */
function attempt(words, work) {
  const signal = nextTurn();
  preview = null;
  tell("table-work", words);
  for (const id of ["table-problem", "start-problem"]) showProblem(id, null);
  settled = work(signal)
    .catch((error) => signal.aborted || showProblem("table-problem", error, applyFix))
    .finally(() => signal.aborted || showReadiness());
}

function showReadiness() {
  tell("table-work", "");
  byId("start").disabled = !preview || Boolean(preview.problem);
  byId("sweeping").hidden = byId("kind").value !== "sweep";
}

function understand() {
  attempt(config.data.source && "Reading the data…", lookAtData);
}

const chosen = () => ({ family: config.family, preset: config.family === "causal" ? config.preset : undefined });

async function lookAtData(signal) {
  [byId("family").value, byId("preset").value] = [config.family, config.preset];
  byId("presets").hidden = config.family !== "causal";
  if (!config.data.source) return hideData();
  preview = await send("api/preview", { ...chosen(), data: config.data, split: config.split }, { signal });
  if (config.data.source.startsWith("upload:")) reading.show(preview.sheets);
  showSettings(config, preview, understand);
  showColumns(preview, config.data, understand);
  const absent = preview.absent.length ? [`This table lacks ${preview.absent.join(", ")}. What you chose for that is kept for another.`] : [];
  listNotes("notes", [...absent, ...preview.notes]);
  byId("understanding").hidden = !preview.columns.length;
  byId("search").hidden = !preview.columns.length && Boolean(preview.problem);
  if (preview.problem) throw asError(preview.problem);
}

function hideData() {
  byId("understanding").hidden = byId("search").hidden = byId("table-reading").hidden = true;
  listNotes("notes", []);
}

function applyFix(setting, choice) {
  const [section, key] = setting.split(".");
  if (section === "data") applyToData(config.data, setting, choice);
  else if (key) config[section][key] = choice;
  else config[section] = choice;
  understand();
}

/** What the user chose for the columns stays. How a file is written holds for that file alone. */
function chooseData(name, findSource) {
  if (name !== filename) reading.clear();
  [config.data.source, filename] = [undefined, name];
  if (!isNamed) byId("name").value = name.replace(/(?<=.)\.\w+$|^sklearn:/, "").slice(0, 200);
  hideData();
  attempt(name && "Sending the data…", async (signal) => {
    config.data.source = await findSource(signal);
    config.family = FAMILY_BY_SUFFIX[config.data.source.split(".").at(-1)] ?? config.family;
    await lookAtData(signal);
  });
}

byId("table").onchange = ({ target }) => {
  if (!target.files.length) return;
  [byId("sample").value, byId("table-name").textContent] = ["", target.files[0].name];
  chooseData(target.files[0].name, async (signal) => (await (await sendFile("api/uploads", await takeFile(target), {}, signal)).json()).source);
};
byId("sample").onchange = ({ target: { value } }) => {
  byId("table-name").textContent = "";
  chooseData(value, () => value);
};
for (const key of ["family", "preset"]) {
  byId(key).onchange = async ({ target: { value } }) => {
    config[key] = value;
    if (!config.data.source) await settled; // an upload under way must not be given up
    understand();
  };
}
byId("name").oninput = ({ target }) => (isNamed = Boolean(target.value));
byId("kind").onchange = showReadiness;
byId("new").oninput = () => showProblem("start-problem", null);
byId("new").onsubmit = async (event) => {
  event.preventDefault();
  byId("start").disabled = true;
  await settled;
  if (!preview || preview.problem) return;
  byId("start").disabled = true;
  const name = byId("name").value;
  const run = { ...chosen(), seed: config.seed, data: preview.data, split: preview.split, ...shownOnly(config, preview) };
  try {
    const given = byId("kind").value === "run" ? run : asSweep(run, name, config.measure);
    const filenames = config.data.source.startsWith("upload:") ? { [config.data.source]: filename.slice(-255) } : {};
    location.hash = linkTo("run", (await send("api/runs", { name, config: given, filenames })).id);
  } catch (error) {
    showProblem("start-problem", error, applyFix);
  }
  showReadiness();
};
