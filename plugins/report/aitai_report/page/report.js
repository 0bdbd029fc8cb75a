// Draws the report. All text gets into the page as text nodes, and into charts escaped.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#3b82d6", "#e08a2b", "#2fa36b", "#c9569b", "#8b6fd8", "#2aa5b5", "#b59a2a"];
const COLUMNS = ["episode", "family", "model", "outcome", "attempts>", "before>", "after>", "reward>"];
const PAGE_ROWS = 25;
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const escaped = (text) => text.replace(/[&<>]/g, (c) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[c]);
const label = (text) => escaped(text.length > 48 ? `…${text.slice(-47)}` : text);
const number = (value) => (value === null ? "-" : value.toFixed(3));

function lineTraces(chart) {
  let colours = -1;
  return chart.series.flatMap((series) => {
    const color = series.dashed && chart.series.length === 2 ? theme("soft")
      : COLOURS[(series.dashed ? colours : ++colours) % COLOURS.length];
    const few = series.x.length <= 12;
    const trace = {
      x: series.x, y: series.y, name: label(series.name), legendgroup: series.name,
      mode: series.x.length <= 40 ? "lines+markers" : "lines",
      line: { color, width: series.dashed ? 1.5 : 2, dash: series.dashed ? "dash" : "solid" },
      marker: { size: series.dashed ? 4 : 6 },
    };
    if (!series.low) return [trace];
    const ends = (side) => series[side].map((end, i) => end ?? series.y[i]);
    if (few) {
      const reach = (side) => ends(side).map((end, i) => Math.abs(end - series.y[i]));
      return [{ ...trace, error_y: { array: reach("high"), arrayminus: reach("low"), color, thickness: 1 } }];
    }
    const band = {
      x: [...series.x, ...series.x.toReversed()], y: [...ends("high"), ...ends("low").reverse()],
      fill: "toself", fillcolor: `${color}2b`, mode: "none", hoverinfo: "skip",
      legendgroup: series.name, showlegend: false,
    };
    return [band, trace];
  });
}

function traces(chart) {
  if (chart.kind === "lines") return lineTraces(chart);
  if (chart.kind === "bars") {
    return chart.series.map((series, i) => ({
      type: "bar", x: series.x, y: series.y, name: label(series.name),
      marker: { color: series.outcome ? theme(series.outcome) : COLOURS[i % COLOURS.length], line: { width: 0 } },
    }));
  }
  return [{
    type: "heatmap", x: chart.series[0].x, y: chart.series.map((series) => label(series.name)),
    z: chart.series.map((series) => series.y), zmin: 0, zmax: 1, ygap: 2,
    colorscale: [[0, theme("code")], [1, COLOURS[0]]],
    colorbar: { thickness: 8, tickformat: ".0%", outlinewidth: 0, nticks: 3 },
    hovertemplate: "step %{x}: %{z:.0%}<extra></extra>",
  }];
}

// A step with two episodes has a huge interval, which would flatten the rest of the chart.
function reach(chart) {
  const all = (key) => chart.series.flatMap((series) => series[key] ?? []).filter((value) => value !== null);
  const means = [...all("y"), ...(chart.zero ? [0] : [])];
  const [low, high] = [Math.min(...means), Math.max(...means)];
  const room = Math.max(0.4, high - low);
  const ends = [Math.min(low, ...all("low")), Math.max(high, ...all("high"))];
  if (ends[0] >= low - room && ends[1] <= high + room) return undefined;
  return [Math.max(ends[0], low - room) - 0.02, Math.min(ends[1], high + room) + 0.02];
}

function draw(element, chart) {
  const grid = chart.kind === "grid";
  const steps = Math.max(...chart.series.map((series) => series.x.at(-1) ?? 0));
  const axis = { gridcolor: theme("line"), zerolinecolor: theme("soft"), automargin: true };
  const narrow = element.clientWidth < 480;
  const rows = chart.series.map((series) => label(series.name));
  Plotly.react(element, traces(chart), {
    height: grid ? 90 + 26 * chart.series.length : chart.wide ? 320 : 260,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: theme("card"), plot_bgcolor: theme("card"),
    font: { color: theme("ink"), family: "system-ui, sans-serif", size: 12 },
    barmode: "relative", bargap: steps > 60 ? 0 : 0.2,
    showlegend: !grid && (chart.series.length > 1 || chart.kind === "bars" || Boolean(chart.zero)),
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    hovermode: grid ? "closest" : "x unified",
    xaxis: { ...axis, title: { text: chart.x ?? "step" }, showgrid: false, zeroline: false, dtick: steps <= 12 ? 1 : undefined },
    yaxis: grid
      ? { ...axis, type: "category", showgrid: false, autorange: "reversed", tickvals: rows,
          ticktext: chart.series.map((series) => label(narrow ? series.name.split(".").slice(-2).join(".").slice(-22) : series.name)) }
      : { ...axis, zeroline: Boolean(chart.zero), rangemode: chart.zero ? "tozero" : "normal",
          ...(chart.share ? { tickformat: ".0%", range: [-0.03, 1.03] } : { hoverformat: ".3f", range: reach(chart) }) },
    shapes: (chart.joins ?? []).map((step) => ({
      type: "line", x0: step + 0.5, x1: step + 0.5, yref: "paper", y0: 0, y1: 1,
      line: { color: theme("soft"), width: 1, dash: "dot" },
      label: { text: "warm start", textposition: "start", textangle: 0, xanchor: "left", yanchor: "bottom" },
    })),
  }, {
    responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: "chart" },
  });
}

function plot(chart) {
  if (!chart.series.some((series) => series.x.length)) return make("p", {}, "Nothing to show.");
  return make("div", { className: "plot", chart });
}

function drawAll(root) {
  root.querySelectorAll(".plot").forEach((element) => draw(element, element.chart));
}

function card(item, body, wide) {
  const className = wide ? "card wide" : "card";
  return make("section", { className }, make("h3", {}, item.title), make("p", {}, item.note), body);
}

function table(headers, rows, onHeader) {
  const kind = (i) => ({ className: headers[i].endsWith(">") ? "number" : "" });
  const header = (text, i) => {
    const name = text.replace(/>$/, "");
    return make("th", kind(i), onHeader ? make("button", { onclick: () => onHeader(i) }, name) : name);
  };
  const line = (row) => make("tr", {}, row.map((cell, i) => make("td", kind(i), cell)));
  const head = make("thead", {}, make("tr", {}, headers.map(header)));
  return make("div", { className: "scroll" }, make("table", {}, head, make("tbody", {}, rows.map(line))));
}

const chartCard = (chart) => card(chart, plot(chart), chart.wide);
const tableCard = ({ rows: [headers, ...rows], ...item }) =>
  card(item, rows.length ? table(headers, rows) : make("p", {}, "None in this run."), true);
const facts = (pairs) => make("dl", {}, Object.entries(pairs).map(([name, value]) =>
  make("div", {}, make("dt", {}, name), make("dd", {}, value))));
const part = (title, cards) =>
  cards.length ? [make("h2", {}, title), make("div", { className: "cards" }, cards)] : [];

async function unpacked(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function episodeParts(found) {
  const folded = (title, text, open) =>
    make("details", { open }, make("summary", {}, title), make("pre", {}, text));
  const titled = (title, children) => (children.length ? [make("h3", {}, title), ...children] : []);
  const side = (title, play) =>
    make("div", {}, make("p", {}, `${title}: ${play ? play[0].replace("_", " ") : "not recorded"}`), play && make("pre", {}, play[1]));
  const series = [{ name: "rubric", x: found.curve.map((p) => p[0]), y: found.curve.map((p) => p[1]) }];
  return [
    found.error && make("p", { className: "warning" }, found.error),
    ...titled("The job's own rubric", found.curve.length ? [plot({ kind: "lines", x: "training step", series })] : []),
    ...titled("Dev items", found.examples.flatMap((example) => [
      make("div", {}, `${example.prompt} (${example.answer})`),
      make("div", { className: "cards" }, side("before", example.before), side("after", example.after)),
    ])),
    ...titled("Validation", found.validation.map((text) => make("pre", {}, text))),
    ...titled("Job", Object.entries(found.files).map(([name, text]) => folded(name, text, name === "job.toml"))),
    ...titled("Transcript", found.transcript.map(([role, text], i) => folded(role, text, i > 1))),
  ];
}

async function showEpisode(run, row) {
  const [id, family, model, outcome, attempts, pre, post, reward, chunk] = DATA.runs[run].episodes[row];
  const found = chunk === null ? null : (await unpacked(`d${run}-${chunk}`))[row];
  const terms = Object.entries(found?.terms ?? {}).map(([name, value]) => [name, number(value)]);
  const scores = { before: number(pre), after: number(post), reward: number(reward) };
  const missing = `This page is too small for every episode's details. See: aitai show RUN ${id}`;
  dialog.querySelectorAll(".plot").forEach(Plotly.purge);
  dialog.replaceChildren(make("div", {},
    make("div", { className: "bar" }, make("h2", {}, id), make("button", { onclick: () => dialog.close() }, "Close")),
    facts({ family, model: model || "-", outcome, attempts: String(attempts), ...scores, ...Object.fromEntries(terms) }),
    found ? episodeParts(found) : make("p", {}, missing)));
  dialog.showModal();
  drawAll(dialog);
}

function episodeCard(run) {
  const all = DATA.runs[run].episodes;
  const body = make("div");
  const state = { words: [], column: 0, sign: 1, page: 0 };
  function show(changes) {
    const { words, column, sign, page } = Object.assign(state, { page: 0 }, changes);
    const key = (row) => all[row][column] ?? -Infinity;
    const rows = [...all.keys()]
      .filter((row) => words.every((word) => all[row].slice(0, 4).join(" ").toLowerCase().includes(word)))
      .sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
    const [first, last] = [page * PAGE_ROWS, Math.min(rows.length, (page + 1) * PAGE_ROWS)];
    const cells = (row) => [
      make("button", { onclick: () => showEpisode(run, row) }, all[row][0]),
      ...all[row].slice(1, 5), ...all[row].slice(5, 8).map(number),
    ];
    const turn = (text, by, disabled) => make("button", { disabled, onclick: () => show({ page: page + by }) }, text);
    body.replaceChildren(
      table(COLUMNS, rows.slice(first, last).map(cells), (i) => show({ column: i, sign: i === column ? -sign : i > 3 ? -1 : 1 })),
      make("div", { className: "bar" }, turn("Previous", -1, !first), turn("Next", 1, last === rows.length),
        `${Math.min(first + 1, last)} to ${last} of ${rows.length.toLocaleString("en")}`));
  }
  const oninput = (event) => show({ words: event.target.value.toLowerCase().split(/\s+/) });
  const search = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter episodes", oninput });
  show({});
  const note = "Open one for its transcript, job, training curve and dev items. A header sorts by it.";
  return card({ title: "Each episode", note }, [make("div", { className: "bar" }, search), body], true);
}

function showRun(holder, index) {
  const run = DATA.runs[index];
  holder.querySelectorAll(".plot").forEach(Plotly.purge);
  holder.replaceChildren(
    facts(run.facts),
    ...run.warnings.map((text) => make("p", { className: "warning" }, text)),
    ...part("Learning", run.learning.map(chartCard)),
    ...part("Results", run.tables.map(tableCard)),
    ...part("The agent's choices", run.choices.map(chartCard)),
    ...part("Episodes", [episodeCard(index)]));
  drawAll(holder);
}

const holder = make("div");
const title = DATA.runs.map((run) => run.name).join(", ");
document.title = `${title} · aitai`;
main.append(make("h1", {}, title));
if (DATA.comparison) {
  const options = DATA.runs.map((run) => make("option", {}, run.name));
  const onchange = (event) => showRun(holder, event.target.selectedIndex);
  main.append(
    make("div", { className: "cards" }, chartCard(DATA.comparison.chart), tableCard(DATA.comparison.table)),
    make("h2", {}, make("select", { ariaLabel: "Run", onchange }, options)));
  drawAll(main);
}
main.append(holder);
showRun(holder, 0);
dialog.onclick = (event) => event.target === dialog && dialog.close();
matchMedia("(prefers-color-scheme: dark)").onchange = () => drawAll(document);
