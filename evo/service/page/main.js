// Shows the view that the address names, and keeps it up to date.

import { get, turns } from "./api.js";
import * as compare from "./compare.js";
import * as runs from "./list.js";
import * as form from "./new-run.js";
import * as run from "./run.js";
import { byId, tell } from "./tools.js";

const POLL_EVERY = 1000; // milliseconds
// A view has `update(signal)`, and may have `open(ids)`, which comes first, and `close()`.
const VIEWS = { runs, run, compare, new: form };
const nextTurn = turns();
let [opened, timer] = [null, null];

async function update() {
  const signal = nextTurn();
  clearTimeout(timer);
  try {
    const address = new URLSearchParams(location.hash.slice(1));
    const name = [...address.keys()].find((key) => Object.hasOwn(VIEWS, key));
    if (!name) return location.replace((await get("api/runs", signal)).length ? "#runs" : "#new");
    if (opened !== location.hash) {
      for (const each of Object.keys(VIEWS)) byId(each).hidden = true;
      for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
      document.title = "evo";
      await VIEWS[name].open?.(address.getAll(name).filter(Boolean), signal);
      opened = location.hash;
    }
    await VIEWS[name].update(signal);
    byId(name).hidden = false;
    tell("page-problem", "");
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 404) for (const each of Object.keys(VIEWS)) byId(each).hidden = true;
    tell("page-problem", error.status === 404 ? `${error.message} It may have been deleted.` : error.message);
  }
  if (!signal.aborted) timer = setTimeout(() => document.hidden || update(), POLL_EVERY);
}

history.replaceState(history.state, "", location.pathname + location.hash); // without what signing in added
function moved() {
  opened = null;
  for (const view of Object.values(VIEWS)) view.close?.();
  byId("asking").close(); // its question was about the view that is left
  update();
}
addEventListener("popstate", moved); // unlike hashchange, also between two forms
document.querySelector("nav [href='#new']").onclick = (event) => {
  if (location.hash !== "#new" || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.pushState(null, "", "#new");
  moved();
};
addEventListener("evo-changed", update);
document.addEventListener("visibilitychange", () => document.hidden || update());
update();
