// A finished model at work on a user's file. An answer is shown only beside the file and the choices that it is for.

import { get, nameOf, parseCsv, request, runPath, sendFile, takeFile, turns } from "./api.js";
import { applyToData, readingControls, showProblem } from "./reading.js";
import { drawReasons } from "./reasons.js";
import { fillMeasures } from "./scores.js";
import { byId, fillTable, listNotes, make, offer, short, tell } from "./tools.js";
import { percent, shareOf } from "./words.js";

const PREVIEW_ROWS = 50;
const READING = /^data\.(encoding|separator|decimal|header|sheet|day_first|last_year|missing)$/;
let [id, uses, model, file, options, heading, lastUse] = [null, [], null, null, {}, null, null];
const nextTurn = turns();
const reading = readingControls("rows-reading", () => options, readAgain);

export function open(runId) {
  [id, uses, model, file, options, heading, lastUse] = [runId, [], null, null, {}, null, null];
  [byId("rows-name").textContent, byId("rows-reading").hidden, byId("id-column").value] = ["", true, ""];
  attempt("", async () => {});
}

/** An extension may bring another model, and then the old one's answer goes. */
export function showModel(possible, generation) {
  const isAnother = model !== null && model !== generation;
  [uses, model] = [possible, generation];
  show();
  if (isAnother && file) readAgain();
}

/** Offers only what this model, and then this file, can do. */
function show() {
  byId("using").hidden = !uses.length;
  byId("model").href = `${runPath(id)}/files/model.npz?named=true`;
  for (const button of [...byId("uses").children, byId("onnx")]) button.hidden = !uses.includes(button.id);
  for (const button of byId("uses").children) button.disabled = !heading || (button.id === "evaluation" && !heading.has_targets);
  byId("covering").hidden = !uses.includes("intervals");
  byId("id-column").parentElement.hidden = !heading || uses.includes("masks");
  showDrift(heading?.drift);
}

function showDrift(columns) {
  const moved = columns?.filter(({ drifted }) => drifted) ?? [];
  const count = `${moved.length} of ${columns?.length} columns ${moved.length === 1 ? "has" : "have"}`;
  Object.assign(byId("drift"), { hidden: !columns, className: moved.length ? "notice" : "notes" });
  byId("drift").replaceChildren(
    make("p", {}, moved.length ? `${count} moved since training, so the test scores may not hold for this file.` : "No column is seen to have moved since training."),
    ...moved.map(({ column, change }) => make("p", {}, make("b", {}, column), `: ${change}`)));
}

async function attempt(doing, work) {
  const signal = nextTurn();
  URL.revokeObjectURL(byId("answer").href);
  for (const part of ["answer", "explaining", "inputs"]) byId(part).hidden = true;
  for (const table of ["preview", "evaluated"]) fillTable(byId(table), [], []);
  listNotes("remarks", []);
  showProblem("use-problem", null);
  tell("use-work", doing && `${doing}…`);
  try {
    await work(signal);
  } catch (error) {
    if (!signal.aborted) showProblem("use-problem", error, applyFix, (setting) => READING.test(setting));
  }
  if (signal.aborted) return;
  tell("use-work", "");
  show();
}

function applyFix(setting, choice) {
  applyToData(options, setting, choice);
  readAgain();
}

function readAgain() {
  attempt("Reading", async (signal) => {
    await look(signal);
    if (lastUse) await use(lastUse, signal);
  });
}

async function ask(part, query, signal) {
  const answer = await (await sendFile(`${runPath(id)}/${part}`, file, { ...options, ...query }, signal)).json();
  signal.throwIfAborted();
  return answer;
}

async function look(signal) {
  heading = null;
  show();
  if (!uses.includes("masks")) reading.show([]);
  heading = await ask("heading", {}, signal);
  if (!uses.includes("masks")) reading.show(heading.sheets);
  offer(byId("id-column"), [["", "none"], ...heading.columns.map((name) => [name, name])], byId("id-column").value);
  byId("rows-name").textContent = `${file.name}, ${heading.rows.toLocaleString("en")} ${heading.rows === 1 ? "row" : "rows"}`;
  byId("first-row").value = 1;
}

const idQuery = () => ({ id: byId("id-column").value || [] });

async function use(part, signal) {
  lastUse = part;
  if (part === "evaluation") {
    const { measures, notes } = await ask(part, {}, signal);
    fillMeasures("evaluated", measures, [], "this file");
    listNotes("remarks", notes);
  } else if (part === "explanations") {
    const first = Math.min(Math.max(1, Math.floor(byId("first-row").value) || 1), heading.rows);
    const { rows, notes } = await ask("reasons", { ...idQuery(), first }, signal);
    byId("reasons").replaceChildren(...drawReasons(rows));
    [byId("explaining").hidden, byId("first-row").value, byId("first-row").max] = [false, first, heading.rows];
    listNotes("remarks", notes);
  } else await answerAsFile(part, signal);
}

async function answerAsFile(part, signal) {
  const query = { ...options, ...idQuery() };
  if (part === "intervals") byId("coverage").value = percent((query.coverage = shareOf(byId("coverage").value, "“Coverage”")));
  const response = await sendFile(`${runPath(id)}/${part}`, file, query, signal);
  const [content, download] = [await response.blob(), nameOf(response)];
  const separator = JSON.parse(response.headers.get("Evo-Separator"));
  const [header = [], ...rows] = part === "masks" ? [] : parseCsv(await content.slice(0, 1e6).text(), separator, PREVIEW_ROWS + 1);
  signal.throwIfAborted();
  const brief = (cell) => (/^-?\d+\.\d{7,}(e-\d+)?$/.test(cell) ? short(Number(cell)) : cell);
  fillTable(byId("preview"), header, rows.map((row) => row.map(brief)));
  Object.assign(byId("answer"), { href: URL.createObjectURL(content), download, textContent: `Download ${download}`, hidden: false });
  const cut = rows.length === PREVIEW_ROWS ? [`These are the first ${PREVIEW_ROWS} rows. The download has the others too.`] : [];
  listNotes("remarks", [...cut, ...JSON.parse(response.headers.get("Evo-Notes"))]);
}

const work = (part) => attempt(`Working on ${file.name}`, (signal) => use(part, signal));
for (const button of byId("uses").children) button.onclick = () => work(button.id);
for (const [control, parts] of [["coverage", /intervals/], ["first-row", /explanations/], ["id-column", /predictions|intervals|explanations|features/]]) {
  byId(control).onchange = () => heading && parts.test(lastUse) && work(lastUse);
}
byId("all-contributions").onclick = () => attempt(`Working on ${file.name}`, (signal) => answerAsFile("explanations", signal));
byId("rows").onchange = ({ target }) => {
  if (!target.files.length) return;
  const { name } = target.files[0];
  if (name !== file?.name) reading.clear();
  [heading, lastUse, byId("rows-name").textContent] = [null, null, name];
  show();
  attempt(`Reading ${name}`, async (signal) => {
    const taken = await takeFile(target);
    signal.throwIfAborted();
    file = taken;
    await look(signal);
  });
};
byId("onnx").onclick = () =>
  attempt("Exporting", async (signal) => {
    lastUse = null;
    const response = await request(`${runPath(id)}/onnx`, { signal });
    const href = (byId("answer").href = URL.createObjectURL(await response.blob()));
    make("a", { href, download: nameOf(response) }).click();
    const inputs = await get(`${runPath(id)}/onnx-inputs`, signal);
    fillTable(byId("input-list"), ["Input", "Type", "Give it"], inputs.map(({ name, type, meaning }) => [name, type, meaning]));
    byId("inputs").hidden = false;
    listNotes("remarks", JSON.parse(response.headers.get("Evo-Notes")));
  });
