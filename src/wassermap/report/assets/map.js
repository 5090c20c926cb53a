"use strict";
// Plotly reads markup in labels, so it only gets numbers; all text is set with textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const [map, tooltip, legend, colour, across, up, depth, search, found, hint] = [
  "map", "tooltip", "legend", "colour", "across", "up", "depth", "search", "found", "hint",
].map((id) => document.getElementById(id));

const everyRow = data.ids.map((_, row) => row);
const isLine = data.coordinates.length === 1;
const coordinates = isLine ? [data.coordinates[0], everyRow] : data.coordinates;
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
const flatType = hasWebGL && everyRow.length > 3000 ? "scattergl" : "scatter";
const RAMP = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"];
const TRUST_RAMP = ["#b2182b", "#ef8a3c", "#f3d58b", "#a9c6de"];
const MOST_FOUND = 500;
let hiddenClasses = new Set();
let drawnRows = [];

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const currentColumn = () => data.columns[colour.value];
const isSolid = () => depth.value !== "";
const shortNumber = (value) => String(Number(value.toPrecision(4)));

function scaleOf(column) {
  const sorted = Float64Array.from(column.values.filter((value) => value !== null)).sort();
  // Leaving out the extreme percent keeps one outlier from using up the scale.
  const cut = Math.floor(sorted.length / 100);
  let [low, high] = [sorted[cut], sorted.at(-1 - cut)];
  if (low === high) [low, high] = [sorted[0], sorted.at(-1)];
  // On a nearly perfect map, no sample should be red.
  if (column.isTrust) [low, high] = [Math.min(low, 0.9), 1];
  const ramp = column.isTrust ? TRUST_RAMP : RAMP;
  return { low, high, ramp, below: sorted[0] < low, above: sorted.at(-1) > high };
}

function layersOf(column) {
  if (!column) return [{ rows: everyRow, marker: { color: data.plain } }];
  if (column.codes) {
    const layers = column.colours.map((color) => ({ rows: [], marker: { color } }));
    column.codes.forEach((code, row) => layers[code].rows.push(row));
    // Small classes go on top.
    return layers
      .filter((_, code) => !hiddenClasses.has(code))
      .sort((a, b) => b.rows.length - a.rows.length);
  }
  const { low, high, ramp } = scaleOf(column);
  const rows = everyRow.filter((row) => column.values[row] !== null);
  if (column.isTrust) rows.sort((a, b) => column.values[b] - column.values[a]);
  const marker = {
    color: Float64Array.from(rows, (row) => column.values[row]),
    colorscale: ramp.map((color, k) => [k / (ramp.length - 1), color]),
    cmin: low < high ? low : low - 1,
    cmax: high,
  };
  const gaps = everyRow.filter((row) => column.values[row] === null);
  return [{ rows: gaps, marker: { color: data.missing } }, { rows, marker }];
}

function foundLayer() {
  const wanted = search.value.trim().toLowerCase();
  const having = (test) => (wanted ? everyRow.filter((row) => test(data.ids[row].toLowerCase())) : []);
  const exact = having((id) => id === wanted);
  const rows = exact.length ? exact : having((id) => id.includes(wanted));
  const ringed = rows.length > MOST_FOUND ? `the first ${MOST_FOUND} are ringed` : "ringed on the map";
  found.textContent = !wanted ? "" : rows.length ? `${rows.length} found, ${ringed}.` : "No ID contains that.";
  const marker = { color: "#000", symbol: "circle-open", size: 18, opacity: 1, line: { width: 2.5 } };
  return { rows: rows.slice(0, MOST_FOUND), marker };
}

function trace({ rows, marker }) {
  const along = (select) => Float64Array.from(rows, (row) => coordinates[select.value][row]);
  return {
    type: isSolid() ? "scatter3d" : flatType,
    mode: "markers",
    hoverinfo: "none",
    x: along(across),
    y: along(up),
    ...(isSolid() && { z: along(depth) }),
    marker: { size: data.markerSize * (isSolid() ? 0.55 : 1), opacity: 0.85, ...marker },
  };
}

function layout() {
  const axis = (text) => ({ title: { text, font: { size: 12, color: "#5b6574" } }, showticklabels: false, zeroline: false });
  const name = (select) => `Map ${Number(select.value) + 1}`;
  const common = {
    showlegend: false,
    hovermode: "closest",
    margin: { l: 28, r: 8, t: 8, b: 28 },
    uirevision: [across, up, depth].map((select) => select.value).join(),
  };
  if (isSolid()) {
    const [xaxis, yaxis, zaxis] = [across, up, depth].map((s) => ({ ...axis(name(s)), showspikes: false }));
    const camera = { up: { x: 0, y: 1, z: 0 }, eye: { x: 0.7, y: 0.6, z: 1.7 } };
    return { ...common, scene: { xaxis, yaxis, zaxis, aspectmode: "data", camera } };
  }
  const yaxis = isLine ? axis("Row of the table") : { ...axis(name(up)), scaleanchor: "x" };
  return { ...common, dragmode: "pan", xaxis: { ...axis(name(across)), showgrid: false }, yaxis: { ...yaxis, showgrid: false } };
}

async function draw() {
  map.dataset.state = "drawing";
  tooltip.hidden = true;
  hint.textContent = `Point at a sample to see its ID. Scroll to zoom, drag to ${
    isSolid() ? "turn" : "move, double-click to see everything"}.`;
  const layers = [...layersOf(currentColumn()), foundLayer()].filter((layer) => layer.rows.length);
  drawnRows = layers.map((layer) => layer.rows);
  await Plotly.react(map, layers.map(trace), layout(), {
    responsive: true,
    scrollZoom: true,
    displaylogo: false,
    showTips: false,
    modeBarButtons: [isSolid() ? ["toImage", "resetCameraDefault3d"] : ["toImage", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
    toImageButtonOptions: { filename: "map", scale: 2 },
  });
  map.dataset.state = "drawn";
}

function classButtons(column) {
  const counts = column.names.map(() => 0);
  column.codes.forEach((code) => counts[code]++);
  const buttons = column.names.map((name, code) => {
    const button = element("button", "");
    const dot = element("span", "dot");
    dot.style.background = column.colours[code];
    button.append(dot, element("span", "name", name), element("span", "count", counts[code].toLocaleString("en")));
    button.setAttribute("aria-pressed", true);
    button.onclick = () => {
      if (!hiddenClasses.delete(code)) hiddenClasses.add(code);
      button.setAttribute("aria-pressed", !hiddenClasses.has(code));
      draw();
    };
    return button;
  });
  return [...buttons, element("p", "hint", "Click a name to hide or show it.")];
}

function colourBar(column) {
  const { low, high, ramp, below, above } = scaleOf(column);
  const bar = element("div", "ramp");
  bar.style.background = `linear-gradient(to right, ${ramp.join()})`;
  const ends = element("div", "ramp-ends");
  ends.append(element("span", "", (below ? "≤ " : "") + shortNumber(low)), element("span", "", (above ? "≥ " : "") + shortNumber(high)));
  const remark = column.isTrust ? "Red samples have neighbours on the map that are not close to them in the data."
    : column.values.includes(null) ? "Grey samples have no value." : "";
  return [bar, ends, element("p", "hint", remark)];
}

function recolour() {
  const column = currentColumn();
  hiddenClasses = new Set();
  legend.replaceChildren(...(!column ? [] : column.codes ? classButtons(column) : colourBar(column)));
  return draw();
}

function describe(row) {
  const valueOf = (c) => c.texts?.[row] ?? (c.codes ? c.names[c.codes[row]] : c.values[row] ?? "(missing)");
  const shown = data.columns.filter((c, k) => k < 8 || c.isTrust || c === currentColumn());
  tooltip.replaceChildren(element("strong", "", data.ids[row]), ...shown.map((c) => element("div", "", `${c.name}: ${valueOf(c)}`)));
  tooltip.hidden = false;
}

function followPointer({ clientX, clientY }) {
  const [isRight, isLow] = [clientX > innerWidth / 2, clientY > innerHeight / 2];
  Object.assign(tooltip.style, {
    left: `${clientX + (isRight ? -14 : 14)}px`,
    top: `${clientY + (isLow ? -14 : 14)}px`,
    translate: `${isRight ? "-100%" : 0} ${isLow ? "-100%" : 0}`,
  });
}

colour.append(new Option("nothing", -1), ...data.columns.map((column, k) => new Option(column.name, k)));
colour.value = data.firstColumn;
depth.append(new Option("none", ""));
for (const select of [across, up, depth]) {
  if (select !== depth || hasWebGL) select.append(...coordinates.map((_, k) => new Option(k + 1, k)));
  select.onchange = draw;
}
up.value = 1;
if (coordinates.length === 3 && hasWebGL) depth.value = 2;
colour.onchange = recolour;
let typing;
search.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(draw, 200);
};
addEventListener("pointermove", followPointer);
map.addEventListener("pointerleave", () => (tooltip.hidden = true));
recolour().then(() => {
  map.on("plotly_hover", ({ points: [point] }) => describe(drawnRows[point.curveNumber][point.pointNumber]));
  map.on("plotly_unhover", () => (tooltip.hidden = true));
});
