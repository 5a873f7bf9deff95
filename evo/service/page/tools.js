// Users' text reaches the page only through `make` and `textContent`, never as markup.

export const byId = (id) => document.getElementById(id);
export const valueOf = (id) => byId(id).value.trim() || undefined;
export const runPath = (id) => `api/runs/${encodeURIComponent(id)}`;
export const short = (number) => (number == null ? "–" : String(Number(number.toPrecision(4))));

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function makeTable(header, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, { title: cell }, cell)));
  return make("table", {}, line("th", header), ...rows.map((row) => line("td", row)));
}

export function tell(id, text) {
  Object.assign(byId(id), { textContent: text ?? "", hidden: !text });
}

export function listNotes(id, notes) {
  byId(id).replaceChildren(...notes.map((note) => make("li", {}, note)));
}

/** Runs `work`, and shows its failure in the element `id`. */
export async function reporting(id, work) {
  tell(id, "");
  try {
    await work();
  } catch (error) {
    tell(id, error.message);
  }
}

export async function request(path, options = {}) {
  const headers = { "Evo-Page": "1", ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service does not answer. Runs go on once it is back.");
  });
  if (response.status === 401) location.reload(); // to the sign-in form
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw new Error(problem.detail);
}

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export function sendTable(path, file) {
  const { megabytes } = byId("table").dataset;
  if (file.size > megabytes * 1e6) throw new Error(`The file is over the limit of ${megabytes} MB.`);
  return request(`${path}?filename=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
}

/** The first rows of a CSV that the service wrote. */
export function parseCsv(text, most = Infinity) {
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,\n]*))(,|\n)/gy)) {
    rows.at(-1).push(plain ?? quoted.replaceAll('""', '"'));
    if (end === "\n" && rows.push([]) > most) break;
  }
  return rows.slice(0, -1);
}
