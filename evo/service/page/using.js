// A finished model at work on a user's file. An answer is shown only beside the file that it is for.

import { nameOf, parseCsv, request, runPath, sendFile, takeFile, turns } from "./api.js";
import { applyToData, readingControls, showProblem } from "./reading.js";
import { byId, fillMeasures, fillTable, listNotes, make, offer, short, tell } from "./tools.js";

const PREVIEW_ROWS = 50;
const READING = /^data\.(encoding|separator|decimal|header|sheet|day_first|last_year|missing)$/;
let [id, uses, file, options, heading, lastUse] = [null, [], null, {}, null, null];
const nextTurn = turns();
const reading = readingControls("rows-reading", () => options, () => attempt("Reading", look));

export function open(runId) {
  [id, uses, file, options, heading, lastUse] = [runId, [], null, {}, null, null];
  [byId("rows-name").textContent, byId("rows-reading").hidden] = ["", true];
  attempt("", async () => {});
}

/** Offers only what this model, and then this file, can do. */
export function show(possible = uses) {
  uses = possible;
  byId("using").hidden = !uses.length;
  byId("model").href = `${runPath(id)}/files/model.npz?named=true`;
  for (const button of [...byId("uses").children, byId("onnx")]) button.hidden = !uses.includes(button.id);
  for (const button of byId("uses").children) button.disabled = !heading || (button.id === "evaluation" && !heading.has_targets);
  byId("covering").hidden = !uses.includes("intervals");
  byId("id-column").parentElement.hidden = !heading || uses.includes("masks");
}

async function attempt(doing, work) {
  const signal = nextTurn();
  URL.revokeObjectURL(byId("answer").href);
  byId("answer").hidden = true;
  fillTable(byId("preview"), [], []);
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
  attempt("Reading", async (signal) => {
    await look(signal);
    if (lastUse) await use(lastUse, signal);
  });
}

async function look(signal) {
  heading = null;
  show();
  if (!uses.includes("masks")) reading.show([]);
  heading = await (await sendFile(`${runPath(id)}/heading`, file, options, signal)).json();
  if (!uses.includes("masks")) reading.show(heading.sheets);
  offer(byId("id-column"), [["", "none"], ...heading.columns.map((name) => [name, name])], byId("id-column").value);
  byId("rows-name").textContent = `${file.name}, ${heading.rows.toLocaleString("en")} ${heading.rows === 1 ? "row" : "rows"}`;
}

async function use(part, signal) {
  lastUse = part;
  const query = { ...options, id: byId("id-column").value || [], coverage: byId("coverage").value / 100 };
  const response = await sendFile(`${runPath(id)}/${part}`, file, query, signal);
  if (part === "evaluation") {
    const { measures, notes } = await response.json();
    fillMeasures("preview", measures);
    return listNotes("remarks", notes);
  }
  const [content, download] = [await response.blob(), nameOf(response)];
  const [header = [], ...rows] = part === "masks" ? [] : parseCsv(await content.slice(0, 1e6).text(), PREVIEW_ROWS + 1);
  signal.throwIfAborted();
  const brief = (cell) => (/^-?\d+\.\d{7,}(e-\d+)?$/.test(cell) ? short(Number(cell)) : cell);
  fillTable(byId("preview"), header, rows.map((row) => row.map(brief)));
  Object.assign(byId("answer"), { href: URL.createObjectURL(content), download, textContent: `Download ${download}`, hidden: false });
  const cut = rows.length === PREVIEW_ROWS ? [`These are the first ${PREVIEW_ROWS} rows. The file has them all.`] : [];
  listNotes("remarks", [...cut, ...JSON.parse(response.headers.get("Evo-Notes"))]);
}

for (const button of byId("uses").children) {
  button.onclick = () => attempt(`Working on ${file.name}`, (signal) => use(button.id, signal));
}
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
    const response = await request(`${runPath(id)}/onnx`, { signal });
    const href = (byId("answer").href = URL.createObjectURL(await response.blob()));
    make("a", { href, download: nameOf(response) }).click();
    listNotes("remarks", JSON.parse(response.headers.get("Evo-Notes")));
  });
