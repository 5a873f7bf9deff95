// Why each row got its prediction: a bar for each of the few columns that moved it most.

import { make, short } from "./tools.js";

/** All bars share one scale, and all numbers their decimals, so that rows compare. */
export function drawReasons(rows) {
  const longest = Math.max(...rows.flatMap(({ parts, rest }) => [rest, ...parts.map((part) => part.contribution)]).map(Math.abs)) || 1;
  const decimals = Math.min(Math.max(0, 2 - Math.floor(Math.log10(longest))), 20);
  const size = (number) => Math.abs(number).toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  const shows = (number) => /[1-9]/.test(size(number));
  const signed = (number) => (shows(number) ? `${number < 0 ? "−" : "+"}${size(number)}` : "0");
  const line = (label, contribution, aside = "") => {
    const bar = make("i", { className: contribution < 0 ? "lowers" : "raises" });
    bar.style.width = `${(50 * Math.abs(contribution)) / longest}%`;
    return make("li", {}, make("span", { title: label }, label), make("span", { className: "track" }, bar), make("b", {}, signed(contribution)), aside);
  };
  const wordsOf = (words) => (words.length ? make("small", {}, words.map(([word, share]) => `“${word}” ${signed(share)}`).join(", ")) : "");
  return rows.map(({ row, id, explained, base, prediction, parts, rest }) =>
    make("figure", { className: "reason" },
      make("figcaption", {}, make("b", {}, id ?? `Row ${row}`), `: ${explained} is `, make("b", {}, short(prediction, 3)), `; for a typical row, ${short(base, 3)}.`),
      make("ul", {},
        ...parts.map(({ column, cell, contribution, words }) => line(`${column}: ${cell || "missing"}`, contribution, wordsOf(words.filter(([, share]) => shows(share))))),
        shows(rest) ? line("the other columns", rest) : "")));
}
