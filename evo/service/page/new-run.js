// The form for a new run: its data, and the way from a draft to a run.

import { asError, runPath, send, sendFile, takeFile, turns } from "./api.js";
import { showColumns } from "./columns.js";
import { blank, forFile, inherited, onlyFamily } from "./draft.js";
import { applyToData, readingControls, showProblem } from "./reading.js";
import { asConfig, fromConfig, showSettings } from "./settings.js";
import { byId, linkTo, listNotes, tell } from "./tools.js";

let [draft, preview, isOpen, settled] = [blank(), null, false, Promise.resolve()];
const nextTurn = turns();
const reading = readingControls("table-reading", () => draft.data, understand);
const usualName = () => draft.filename.replace(/(?<=.)\.\w+$|^sklearn:/, "").slice(0, 200);
const save = () => isOpen && history.replaceState({ draft }, "");

export const update = () => {};

/** With a run's id, the form starts from that run's settings. */
export async function open([id], signal) {
  draft = history.state?.draft ?? blank();
  if (id && !history.state?.draft) {
    const { name, config, filenames } = await send(`${runPath(id)}/submission`, {}, { signal });
    draft = { ...draft, ...fromConfig(config), name: `${name} again`.slice(0, 200), isRepeat: true };
    draft.filename = filenames[draft.data.source] ?? draft.data.source ?? "";
  }
  if (!draft.data.source) draft.filename = ""; // its upload was given up
  [isOpen, byId("more-settings").open, byId("table-reading").open] = [true, Boolean(draft.isRepeat), false];
  hideData();
  understand();
}

export function close() {
  isOpen = false;
  nextTurn();
}

/** Runs `work`, which is given up when the next begins. Start waits for it. */
function attempt(words, work) {
  const signal = nextTurn();
  preview = null;
  showSource();
  tell("table-work", words);
  for (const id of ["table-problem", "start-problem"]) showProblem(id, null);
  settled = work(signal)
    .catch((error) => signal.aborted || showProblem("table-problem", error, applyFix))
    .finally(() => signal.aborted || showReadiness());
}

function showSource() {
  const { filename, family, preset, isRepeat } = draft;
  const isSample = [...byId("sample").options].some(({ value }) => value === filename);
  byId("sample").value = isSample ? filename : "";
  byId("table-name").textContent = !filename && isRepeat ? "Choose its table: the service reads only uploads." : isSample ? "" : filename;
  Object.assign(byId("family"), { value: family, disabled: Boolean(onlyFamily(draft)) });
  [byId("preset").value, byId("presets").hidden, byId("name").placeholder] = [preset, family !== "causal", usualName()];
  save();
}

function showReadiness() {
  tell("table-work", "");
  byId("start").disabled = !preview || Boolean(preview.problem);
  save();
}

function understand() {
  attempt(draft.data.source && "Reading the data…", lookAtData);
}

const chosen = () => ({ family: draft.family, preset: draft.family === "causal" ? draft.preset : undefined });

async function lookAtData(signal) {
  showSource();
  if (!draft.data.source) return hideData();
  const found = await send("api/preview", { ...chosen(), data: draft.data, split: draft.split }, { signal });
  const columns = found.columns.length ? found.columns.map(({ name }) => name) : found.problem ? null : [draft.filename];
  if (columns) {
    const kept = draft.isUnseen && inherited(draft, columns);
    draft = { ...(kept || draft), columns, isUnseen: false };
    if (kept) return lookAtData(signal);
  }
  preview = found;
  if (draft.data.source.startsWith("upload:")) reading.show(preview.sheets);
  showSettings(draft, preview, understand);
  showColumns(preview, draft.data, understand);
  listNotes("notes", [
    draft.keptFrom && `It has the columns of ${draft.keptFrom}, so what you chose for that is kept. “New run” starts afresh.`,
    preview.absent.length && `This table lacks ${preview.absent.join(", ")}, so what you chose for that is passed over.`,
    ...preview.notes,
  ].filter(Boolean));
  byId("understanding").hidden = !preview.columns.length;
  byId("search").hidden = !columns;
  if (preview.problem) throw asError(preview.problem);
}

function hideData() {
  byId("understanding").hidden = byId("search").hidden = byId("table-reading").hidden = true;
  listNotes("notes", []);
}

function applyFix(setting, choice) {
  const [section, key] = setting.split(".");
  if (section === "data") applyToData(draft.data, setting, choice);
  else if (key) draft[section][key] = choice;
  else draft[section] = choice;
  understand();
}

function chooseData(filename, findSource) {
  draft = forFile(draft, filename);
  hideData();
  attempt(filename && "Sending the data…", async (signal) => {
    const source = await findSource(signal);
    signal.throwIfAborted();
    draft.data.source = source;
    draft.family = onlyFamily(draft) ?? draft.family;
    await lookAtData(signal);
  });
}

byId("table").onchange = ({ target }) => {
  if (!target.files.length) return;
  chooseData(target.files[0].name, async (signal) => (await (await sendFile("api/uploads", await takeFile(target), {}, signal)).json()).source);
};
byId("sample").onchange = ({ target: { value } }) => chooseData(value, () => value);
for (const key of ["family", "preset"]) {
  byId(key).onchange = async ({ target: { value } }) => {
    draft[key] = value;
    if (!draft.data.source) await settled; // an upload under way must not be given up
    understand();
  };
}
byId("new").oninput = () => {
  showProblem("start-problem", null);
  save();
};
byId("new").onchange = save;
byId("new").onsubmit = (event) => event.preventDefault(); // Enter ends a field, and starts nothing
byId("start").onclick = async () => {
  byId("start").disabled = true;
  await settled;
  if (!preview || preview.problem) return;
  byId("start").disabled = true;
  const { data, filename } = draft;
  try {
    const name = draft.name?.trim() || usualName();
    const filenames = data.source.startsWith("upload:") ? { [data.source]: filename.slice(-255) } : {};
    const { id } = await send("api/runs", { name, config: asConfig(draft, chosen(), preview, name), filenames });
    if (isOpen) location.hash = linkTo("run", id);
  } catch (error) {
    showProblem("start-problem", error, applyFix);
  }
  showReadiness();
};
