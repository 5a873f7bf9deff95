// The form: the data, its model family, and the search.

import { currentSource, dataSection, forgetColumns, isActing, isArrays, showColumns } from "./columns.js";
import { byId, post, reporting, sendTable, tell, valueOf } from "./tools.js";

let latest = 0;

function chooseData(name, findSource) {
  const turn = ++latest;
  forgetColumns();
  for (const id of ["table-problem", "columns-problem", "start-problem"]) tell(id, "");
  if (!name) return;
  reporting("table-problem", async () => {
    const source = await findSource();
    if (turn !== latest) return;
    if (isArrays(source)) byId("family").value = "carving"; // no other family reads arrays
    byId("name").value = name.slice(0, 200);
    byId("presets").hidden = valueOf("family") !== "causal";
    byId("blanking").hidden = isActing();
    await showColumns(source);
  });
}

function config() {
  const search = {
    generations: valueOf("generations"),
    population: valueOf("population"),
    time_budget: valueOf("budget"),
  };
  const base = { family: valueOf("family"), preset: byId("presets").hidden ? undefined : valueOf("preset"), search };
  if (valueOf("kind") === "run") return { ...base, seed: valueOf("seed"), data: dataSection() };
  // A data set's name becomes a folder's.
  const label = (valueOf("name") ?? "").match(/[\p{L}\p{N}_]+/gu)?.join("-").slice(0, 40).replace(/-$/, "");
  const percentages = (!isActing() && valueOf("missing")) || "0";
  return {
    base,
    seed: valueOf("seed"),
    datasets: { [label ?? "table"]: dataSection() },
    missing: percentages.match(/[^\s,;%]+/g)?.map((text) => (isNaN(text) ? text : text / 100)),
    methods: valueOf("methods").split(" "),
    repetitions: valueOf("repetitions"),
  };
}

byId("table").onchange = ({ target: { files: [file] } }) => {
  byId("sample").value = "";
  const upload = async () => (await (await sendTable("api/uploads", file)).json()).source;
  chooseData(file?.name.replace(/(?<=.)\.\w+$/, ""), upload);
};
byId("sample").onchange = ({ target: { value } }) => {
  byId("table").value = "";
  chooseData(value.replace("sklearn:", ""), () => value);
};
byId("encoding").onchange = byId("family").onchange = () => {
  const source = currentSource();
  if (source) chooseData(valueOf("name") ?? "table", () => source);
};
byId("kind").onchange = () => (byId("sweeping").hidden = valueOf("kind") !== "sweep");
byId("new").onsubmit = async (event) => {
  event.preventDefault();
  byId("start").disabled = true;
  await reporting("start-problem", async () => {
    const run = await post("api/runs", { name: valueOf("name"), config: config() });
    location.hash = new URLSearchParams({ run: run.id });
  });
  byId("start").disabled = false;
};
