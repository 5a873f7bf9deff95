// What the user has chosen in the form. It lives in the history's entry: a reload or Back finds it, and "New run" does not.

const MOST_EARLIER = 5;
const FAMILY_BY_SUFFIX = { npz: "carving", npy: "carving", images: "crf" }; // no other family reads these
const READING = [...document.getElementById("reading").content.querySelectorAll("[name]")].map(({ name }) => name);

/** The keys of a run's config, then a sweep's, then the form's own. `missing` and `amount` are as they were typed. */
export const blank = () => ({
  ...{ family: "causal", preset: "default", data: {}, split: {}, model: {}, search: {} },
  ...{ kind: "run", methods: ["evolution", "random"], missing: "0%", repetitions: "3" },
  ...{ name: "", filename: "", goal: "", amount: "", columns: null, earlier: [] },
});

export const onlyFamily = ({ data }) => FAMILY_BY_SUFFIX[data.source?.split(".").at(-1)];

/** The draft for a newly chosen file. What was chosen for another table is set aside, until this one's columns are known. */
export function forFile(draft, filename) {
  const { earlier, ...before } = draft;
  const next = draft.columns ? { ...blank(), earlier: [before, ...earlier].slice(0, MOST_EARLIER), isUnseen: true } : draft;
  const reading = filename === draft.filename ? readingOf(draft) : {};
  return { ...next, filename, keptFrom: null, family: onlyFamily(draft) ? "causal" : draft.family, data: { ...meaningOf(next), ...reading } };
}

/** The settings of an earlier table that had most of these `columns`, applied to this draft's file; or null. */
export function inherited(draft, columns) {
  const shared = (other) => new Set(other).size + new Set(columns).size - new Set([...other, ...columns]).size;
  const kin = draft.earlier.find((each) => 2 * shared(each.columns) >= Math.max(each.columns.length, columns.length));
  if (!kin) return null;
  const data = { ...meaningOf(kin), ...readingOf(draft), source: draft.data.source };
  return structuredClone({ ...kin, data, filename: draft.filename, earlier: draft.earlier, keptFrom: kin.filename });
}

// How a file is written holds for that file alone. What its columns mean holds for any like it.
const pick = ({ data }, isWanted) => Object.fromEntries(Object.entries(data).filter(([key]) => isWanted(key)));
const readingOf = (draft) => pick(draft, (key) => READING.includes(key));
const meaningOf = (draft) => pick(draft, (key) => !READING.includes(key) && key !== "source");
