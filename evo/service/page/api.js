// Talking to the service, and files on their way to it and back.

export const runPath = (id) => `api/runs/${encodeURIComponent(id)}`;

/** A refusal is thrown with its `status`, and with the `fixes` that would settle it. */
export async function request(path, options = {}) {
  const headers = { "Evo-Page": "1", ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The service does not answer. Runs go on once it is back.");
  });
  if (response.status === 401) location.reload(); // to the sign-in form
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
  throw Object.assign(asError(problem), { status: response.status });
}

/** Its `detail` is worded for the command, with flags; its `cause` is not. */
export const asError = ({ detail, cause, fixes }) => Object.assign(new Error(cause ?? detail), { fixes });

/** An answer that arrives after its `signal` was aborted is thrown away, since another view is shown by then. */
async function jsonOf(path, options) {
  const answer = await (await request(path, options)).json();
  options.signal?.throwIfAborted();
  return answer;
}

export const get = (path, signal) => jsonOf(path, { signal });

export async function send(path, body = {}, { method = "POST", signal } = {}) {
  const headers = { "Content-Type": "application/json" };
  return jsonOf(path, { method, headers, signal, body: JSON.stringify(body) });
}

/** `query` holds single values and lists. */
export function sendFile(path, file, query, signal) {
  const pairs = Object.entries({ filename: file.name, ...query }).flatMap(([key, values]) => [values].flat().map((value) => [key, value]));
  return request(`${path}?${new URLSearchParams(pairs)}`, { method: "POST", body: file, signal });
}

/** A copy of the chosen file, which a later edit cannot touch. The input is emptied, so the same name can be chosen again. */
export async function takeFile(input) {
  const [file] = input.files;
  const { megabytes } = document.body.dataset;
  try {
    if (file.size > megabytes * 1e6) throw new Error(`The file is over the limit of ${megabytes} MB.`);
    return new File([await file.arrayBuffer()], file.name);
  } finally {
    input.value = "";
  }
}

/** Gives a function that cancels the work before, and gives the signal for the next. */
export function turns() {
  let current = new AbortController();
  return () => {
    current.abort();
    return (current = new AbortController()).signal;
  };
}

export const nameOf = (response) => decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);

/** The first rows of a CSV that the service wrote. */
export function parseCsv(text, separator, most) {
  const [rows, mark] = [[[]], `\\u${separator.charCodeAt(0).toString(16).padStart(4, "0")}`];
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${mark}\\n]*))(${mark}|\\n)`, "gy");
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push(plain ?? quoted.replaceAll('""', '"'));
    if (end === "\n" && rows.push([]) > most) break;
  }
  return rows.slice(0, -1);
}
