// Shows what `plot_json` gives, in the report and on the service's page. It needs Plotly.

"use strict";

window.evoPlots = (() => {
  const GRID = "rgba(139,149,163,0.25)";
  const CONFIG = { displayModeBar: false, showAxisDragHandles: false, typesetMath: false };
  const AXIS = { automargin: true, gridcolor: GRID, zeroline: false, ticks: "", ticklabelstandoff: 4, title: { standoff: 8 } };
  const states = new WeakMap(); // by figure: its plot, and what is drawn of it
  let queue = Promise.resolve();

  function make(tag, className = "", ...children) {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  }

  /** The view's layout on top of the look that all plots share. Font and ink are the page's. */
  function layoutOf(view, canvas, isWide) {
    const { color, fontFamily } = getComputedStyle(canvas);
    const width = canvas.clientWidth;
    const own = structuredClone({ ...view.layout, ...(width < (isWide ? 700 : 440) && view.narrow) });
    const layout = {
      font: { color, family: fontFamily, size: 12 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 8, r: 16, t: 8, b: 8 },
      xaxis: { ...AXIS, autotickangles: [0, 45, 90] },
      yaxis: AXIS,
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1.02, yanchor: "bottom" },
      hoverlabel: { align: "left", bgcolor: "#fff", bordercolor: "#8b95a3", font: { color: "#1d2530", size: 12 } },
      annotationdefaults: { showarrow: false },
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must still scroll the page
    };
    return { showlegend: false, ...own, width, uirevision: view.name, template: { ...own.template, layout } };
  }

  async function draw(figure) {
    const state = states.get(figure);
    const canvas = figure.querySelector(".canvas");
    if (!canvas?.clientWidth) return; // it is drawn when it comes into sight
    const { plot } = state;
    const view = plot.views[figure.querySelector("select")?.selectedIndex ?? 0];
    if (!view || (state.view === view && state.width === canvas.clientWidth)) return;
    Object.assign(state, { view, width: canvas.clientWidth });
    figure.querySelector("figcaption").textContent = `${view.caption} ${plot.caption}`.trim();
    canvas.style.height = `${view.layout.height}px`;
    const layout = layoutOf(view, canvas, plot.wide);
    await Plotly.react(canvas, structuredClone(view.data), layout, CONFIG);
    canvas.style.height = `${layout.height}px`;
  }

  /** One plot at a time, so that the page answers in between. */
  function schedule(figure) {
    figure.setAttribute("aria-busy", "true");
    queue = queue
      .then(() => new Promise((resolve) => setTimeout(resolve)))
      .then(() => draw(figure))
      .catch(reportError)
      .then(() => figure.removeAttribute("aria-busy"));
  }

  const sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => schedule(target)));

  function clear(figure) {
    sizes.unobserve(figure);
    figure.querySelectorAll(".canvas").forEach((canvas) => Plotly.purge(canvas));
    figure.querySelector(".plot").replaceChildren();
  }

  function setMenu(figure, plot) {
    let menu = figure.querySelector("select");
    if (plot.views.length < 2) return menu?.parentElement.remove();
    if (!menu) {
      menu = make("select");
      menu.addEventListener("change", () => {
        states.get(figure).choice = menu.value;
        schedule(figure);
      });
      figure.querySelector(".plot").prepend(make("label", "", plot.label, menu));
    }
    const names = plot.views.map((view) => view.name);
    if (JSON.stringify(names) === JSON.stringify([...menu.options].map((option) => option.value))) return;
    menu.replaceChildren(...names.map((name) => new Option(name, name)));
    menu.selectedIndex = Math.max(0, names.indexOf(states.get(figure).choice));
  }

  function fill(figure, plot) {
    const [text, before] = [JSON.stringify(plot), states.get(figure)];
    if (before?.text === text) return;
    states.set(figure, { plot, text, choice: before?.choice });
    figure.classList.toggle("wide", plot.wide);
    figure.querySelector("figcaption").textContent = plot.caption;
    const body = figure.querySelector(".plot");
    if (!plot.views || !before?.plot.views) clear(figure);
    if (!plot.views) {
      body.innerHTML = plot.html; // escaped where it was made
      return;
    }
    if (!body.firstChild) {
      const canvas = body.appendChild(make("div", "canvas"));
      canvas.setAttribute("role", "img");
      canvas.setAttribute("aria-label", plot.title);
      canvas.style.height = `${plot.views[0]?.layout.height ?? 0}px`; // so that nothing jumps later
      sizes.observe(figure);
    }
    setMenu(figure, plot);
    schedule(figure);
  }

  /** Make `container` show these plots. One that it shows already keeps its zoom, its menu and the focus. */
  function show(container, plots) {
    container.classList.add("plots");
    const spare = [...container.children];
    const figures = plots.map(({ title }) => {
      const at = spare.findIndex((figure) => states.get(figure)?.plot.title === title);
      if (at >= 0) return spare.splice(at, 1)[0];
      return make("figure", "", make("h3", "", title), make("div", "plot"), make("figcaption"));
    });
    for (const element of spare) {
      if (states.has(element)) clear(element);
      element.remove();
    }
    figures.forEach((figure, at) => {
      if (container.children[at] !== figure) container.insertBefore(figure, container.children[at] ?? null);
      fill(figure, plots[at]);
    });
  }

  // A report comes with its figures.
  for (const data of document.querySelectorAll("figure > script[type='application/json']")) {
    fill(data.parentElement, JSON.parse(data.textContent));
  }
  return { show };
})();
