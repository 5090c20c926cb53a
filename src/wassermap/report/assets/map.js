// The controls of the map's page.
const [map, tooltip, legend, colour, search, outline] = ["map", "tooltip", "legend", "colour", "search", "outline"].map(byId);
const directions = ["across", "up", "depth"].map(byId);
const isLine = data.coordinates.length === 1;
const view = new MapView(isLine ? [data.coordinates[0], everyRow.map((row) => (6e4 * row) / everyRow.length)] : data.coordinates);
const state = { tool: "move", hiddenClasses: new Set(), selection: [], found: [] };

const isShown = (row) => !state.hiddenClasses.has(state.key.column?.codes?.[row]);

function scene() {
  const stacks = data.stacks.map((rows) => rows.filter(isShown)).filter((rows) => rows.length > 1);
  return {
    rows: state.rows,
    colours: state.key.colours,
    isSelected: state.isSelected,
    markerSize: data.markerSize * Math.min(1, Math.sqrt(Math.min(...view.size) / 500)),
    stacks: stacks.sort((a, b) => b.length - a.length),
    rings: [
      [data.marked.filter(isShown), "#c1121f", "unlike the fitted samples"],
      [state.found.filter(isShown), "#000", `ID has “${search.value.trim()}”`],
    ],
    axisNames: directions.map((select) => select.selectedOptions[0]?.text),
  };
}

function redraw() {
  if (map.dataset.state === "drawing") return;
  map.dataset.state = "drawing";
  requestAnimationFrame(() => {
    view.project(map.clientWidth, map.clientHeight);
    view.paint(map, scene(), Math.min(devicePixelRatio, 3));
    map.dataset.state = "drawn";
  });
}

function select(rows, isAdding = false) {
  const isSelected = new Uint8Array(everyRow.length);
  for (const some of isAdding ? [state.selection, rows] : [rows]) for (const row of some) isSelected[row] = 1;
  state.selection = everyRow.filter((row) => isSelected[row]);
  state.isSelected = state.selection.length ? isSelected : null;
  describeSelection(state.selection, colourBy);
  redraw();
}

function showClasses() {
  state.rows = state.key.order.filter(isShown);
  legend.querySelectorAll(".toggle").forEach((toggle, code) => toggle.setAttribute("aria-pressed", !state.hiddenClasses.has(code)));
  reportFound();
  redraw();
}

function classEntry(name, code) {
  const entry = element("div", "entry");
  const toggle = Object.assign(element("button", "toggle"), { title: "Hide or show" });
  const dot = element("span", "dot");
  dot.style.background = state.key.column.colours[code];
  toggle.append(dot, element("span", "name", name));
  toggle.onclick = () => {
    if (!state.hiddenClasses.delete(code)) state.hiddenClasses.add(code);
    showClasses();
  };
  const count = Object.assign(element("button", "count", counted(state.key.members[code].length)), { title: "Select these" });
  count.onclick = ({ shiftKey }) => {
    state.hiddenClasses.delete(code);
    showClasses();
    select(state.key.members[code], shiftKey);
  };
  entry.append(toggle, count);
  return entry;
}

function colourBar({ column, scale }) {
  const bar = element("div", "ramp");
  bar.style.background = `linear-gradient(to right, ${scale.ramp.join()})`;
  const ends = element("div", "ramp-ends");
  ends.append(...scale.ends.map((text) => element("span", "", text)));
  const remark = column.isTrust ? "Red samples have neighbours on the map that are not close to them in the data."
    : scale.hasGaps ? "Grey samples have no value." : "";
  return [bar, ends, element("p", "hint", remark)];
}

function colourBy(column) {
  colour.value = columns.indexOf(column);
  state.key = colouring(column);
  state.hiddenClasses.clear();
  const classes = () => [element("p", "hint", "Click a name to hide it, or its count to select it."), ...column.names.map(classEntry)];
  legend.replaceChildren(...(!column ? [] : column.codes ? classes() : colourBar(state.key)));
  showClasses();
}

function reportFound() {
  const hidden = state.found.length - state.found.filter(isShown).length;
  const ringed = state.found.length - hidden > MOST_RINGS ? `; ${MOST_RINGS} are ringed` : "";
  const text = `${counted(state.found.length)} found${hidden ? `, ${counted(hidden)} in hidden classes` : ""}${ringed}.`;
  byId("found").textContent = !search.value.trim() ? "" : state.found.length ? text : "No ID contains that.";
  byId("select-found").hidden = !state.found.length;
}

function find() {
  const wanted = search.value.trim().toLowerCase();
  const ids = (state.foldedIds ??= data.ids.map((id) => id.toLowerCase()));
  const exact = everyRow.filter((row) => ids[row] === wanted);
  state.found = !wanted ? [] : exact.length ? exact : everyRow.filter((row) => ids[row].includes(wanted));
  view.bringIntoSight(state.found.filter(isShown));
  reportFound();
  redraw();
}

function selectFound({ shiftKey }) {
  for (const row of state.found) state.hiddenClasses.delete(state.key.column?.codes?.[row]);
  showClasses();
  select(state.found, shiftKey);
}

function useTool(tool) {
  state.tool = map.dataset.tool = tool;
  document.querySelectorAll("button[data-tool]").forEach((button) => button.setAttribute("aria-pressed", button.dataset.tool === tool));
  const drag = tool !== "move" ? "select; Shift adds" : view.isSolid ? "turn, with Shift or two fingers to move" : "move";
  byId("hint").textContent = `Drag to ${drag}. Scroll or pinch to zoom.${isLine ? " Upwards run the table's rows." : ""}`;
}

function chooseAxes() {
  view.show(directions.filter((select) => select.value !== "").map((select) => Number(select.value)));
  useTool(state.tool);
  redraw();
}

// The sample at a place, with those that equal it.
function samplesAt([x, y], reach) {
  const row = view.nearest(state.rows, x, y, reach);
  return row === null ? [] : (data.stacks.find((rows) => rows.includes(row)) ?? [row]).filter(isShown);
}

function describe(rows, { clientX, clientY }) {
  tooltip.hidden = !rows.length;
  if (!rows.length) return;
  const shown = columns.filter((c, k) => (k < 8 && !c.isFeature) || c.isTrust || c === state.key.column);
  const few = (texts) => texts.slice(0, 3).join(", ") + (texts.length > 3 ? ", …" : "");
  const values = (c) => few([...new Set(rows.map((row) => cellOf(c, row) ?? "(missing)"))]);
  const ids = few(rows.slice(0, 4).map((row) => data.ids[row]));
  const title = rows.length > 1 ? `${counted(rows.length)} equal samples: ${ids}` : ids;
  tooltip.replaceChildren(element("strong", "", title), ...shown.map((c) => element("div", "", `${c.name}: ${values(c)}`)));
  const beside = (at, size, room) => `${Math.max(4, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tooltip.style.left = beside(clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = beside(clientY, tooltip.offsetHeight, innerHeight);
}

const pointers = new Map();
let path = [];
const placeOf = ({ offsetX, offsetY }) => [offsetX, offsetY];
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function outlined() {
  const [[x0, y0], [x1, y1]] = [path[0], path.at(-1)];
  return state.tool === "box" ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : path;
}

map.onpointerdown = (event) => {
  if (event.button) return;
  map.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, placeOf(event));
  path = pointers.size === 1 ? [placeOf(event)] : [];
  tooltip.hidden = true;
};
map.onpointermove = (event) => {
  const [before, place] = [pointers.get(event.pointerId), placeOf(event)];
  if (!before) return describe(samplesAt(place, 12), event);
  const [other] = [...pointers.values()].filter((at) => at !== before);
  const step = [place[0] - before[0], place[1] - before[1]];
  pointers.set(event.pointerId, place);
  if (path.length) path.push(place);
  if (other) view.zoomAt(distance(place, other) / distance(before, other) || 1, ...other);
  if (other) view.move(step[0] / 2, step[1] / 2);
  else if (state.tool !== "move") return outline.setAttribute("points", path.length ? outlined().join(" ") : "");
  else if (view.isSolid && !event.shiftKey) view.turn(...step);
  else view.move(...step);
  redraw();
};
map.onpointerup = map.onpointercancel = (event) => {
  pointers.delete(event.pointerId);
  outline.setAttribute("points", "");
  if (path.length && event.type === "pointerup") {
    if (path.every((place) => distance(place, path[0]) < 5)) {
      // A click beside the samples would be too easy a way to lose a selection.
      const rows = samplesAt(path[0], event.pointerType === "touch" ? 22 : 12);
      if (rows.length) select(rows, event.shiftKey);
      describe(rows, event);
    } else if (state.tool !== "move") select(view.inside(state.rows, outlined()), event.shiftKey);
  }
  path = [];
};
map.onpointerleave = ({ pointerType }) => (tooltip.hidden ||= pointerType !== "touch");
addEventListener("scroll", () => (tooltip.hidden = true));
map.addEventListener("wheel", (event) => {
  event.preventDefault();
  view.zoomAt(Math.exp(-event.deltaY / (event.deltaMode ? 12 : 400)), ...placeOf(event));
  tooltip.hidden = true;
  redraw();
}, { passive: false });

const actions = {
  "zoom-in": () => view.zoomAt(1.6),
  "zoom-out": () => view.zoomAt(1 / 1.6),
  "show-all": () => view.showAll(),
  picture: () => savePicture(view, scene(), keyEntries(state.key, state.hiddenClasses, scene().rings)),
  "select-found": selectFound,
  save: () => saveSelection(state.selection),
  copy: () => copySelection(state.selection),
  clear: () => select([]),
};
for (const [id, act] of Object.entries(actions)) byId(id).onclick = (event) => (act(event), redraw());
document.querySelectorAll("button[data-tool]").forEach((button) => (button.onclick = () => useTool(button.dataset.tool)));
map.ondblclick = byId("show-all").onclick;
search.oninput = find;
search.onkeydown = (event) => event.key === "Enter" && selectFound(event);

const options = columns.map((column, k) => new Option(column.name, k));
const ofFeatures = Object.assign(document.createElement("optgroup"), { label: "Features" });
ofFeatures.append(...options.slice(data.columns.length));
colour.append(new Option("nothing", -1), ...options.slice(0, data.columns.length), ...(features.length ? [ofFeatures] : []));
colour.onchange = () => colourBy(columns[colour.value]);
directions[2].append(new Option("none", ""));
directions.forEach((select, axis) => {
  select.append(...view.coordinates.map((_, k) => new Option(k + 1, k)));
  select.value = axis < 2 || view.coordinates.length === 3 ? axis : "";
  select.onchange = chooseAxes;
});
colourBy(columns[data.firstColumn]);
chooseAxes();
select([]);
new ResizeObserver(redraw).observe(map);
