// Between the page's words and the service's: shares as people type them, and messages that name a config's keys.

const MEASURES = { rmse: "RMSE", mae: "MAE", nll: "NLL", auc: "AUC", mcc: "MCC", f1: "F1", r2: "R²", mean_iou: "mean IoU" };
export const measureName = (name) => MEASURES[name] ?? name.replaceAll("_", " ");

export const percent = (share) => `${Number((100 * share).toPrecision(10))}%`;

/** `90%`, `90` and `0.9` are all 0.9. The error's message begins with `what`. */
export function shareOf(text, what, { mayBeNone = false, mayBeAll = false } = {}) {
  const [, digits, sign] = text.trim().replace(",", ".").match(/^(\d*\.?\d+) ?(%?)$/) ?? [];
  const number = Number(digits);
  if (number === 1 && !sign) throw new Error(`${what}: 1 could be 1% or 100%. Write it with a percent sign.`);
  const share = Number((sign || number > 1 ? number / 100 : number).toPrecision(12));
  if ((share > 0 || (mayBeNone && share === 0)) && (share < 1 || (mayBeAll && share === 1))) return share;
  const range = `${mayBeNone ? "at least" : "above"} 0% and ${mayBeAll ? "at most" : "below"} 100%`;
  throw new Error(`${what} must be ${range}${text.trim() && `, not “${text.trim()}”`}.`);
}

// In backticks, a key may name a column and a value. Bare, it is told from a file's name by its surroundings.
const KEY = /(set )?(?:`((?:data|split|model|search)\.[^`]+?|seed|measure|repetitions|methods)(?:: ([^`:]+))?`|(?<![\w'"./-])((?:data|split|model|search)\.[a-z_.]*[a-z]|^(?:seed|measure|repetitions|methods)(?= cannot))(?:=(\w+))?(?![\w'"/]))/g;
const FILE = /\.(csv|npz|npy|onnx|json|yaml|xlsx|parquet|zip|txt)$/;

/** A message with the page's controls in place of keys. Advice that no control can follow is left out. */
export function inPageWords(message) {
  const sentences = message.replaceAll("`evo resume`", "“Resume”").split(/(?<=\.) (?=[A-Z`])/);
  return sentences.map((sentence, at) => {
    let isOfUse = true;
    const worded = sentence.replace("list it in `data.drop`", "untick its “Use”").replace(KEY, (whole, set = "", marked, markedValue, bare, bareValue) => {
      const [key, value] = [marked ?? bare, markedValue ?? bareValue];
      const control = controlOf(key);
      if (!control) isOfUse &&= FILE.test(key);
      if (!control) return whole;
      const choice = [...(control.options ?? [])].find((option) => option.value === value?.replace(/^\[|\]$/g, "").replaceAll(", ", "; "))?.text ?? value;
      return `${set}“${control.name}”${value ? ` ${set ? "" : "set "}to “${choice}”` : ""}`;
    });
    return isOfUse || !at ? worded : "";
  }).filter(Boolean).join(" ").replace(/ `([a-z_]+)`/g, " “$1”");
}

function controlOf(key) {
  if (key.startsWith("data.types")) return { name: "Type", options: document.getElementById("types").content.firstElementChild.options };
  const name = { "data.drop": "Use", "data.actions": "Action" }[key];
  if (name) return { name };
  const reading = [...document.getElementById("reading").content.querySelectorAll("[name]")].find((each) => key === `data.${each.name}`);
  const named = [...document.querySelectorAll("#new :is([data-key], [data-needs])")].find(({ dataset }) => `${key}.`.startsWith(`${dataset.key ?? dataset.needs}.`));
  const label = (reading ?? named)?.closest("label, fieldset");
  return label && { name: label.firstChild.textContent.trim(), options: label.querySelector("select")?.options };
}
