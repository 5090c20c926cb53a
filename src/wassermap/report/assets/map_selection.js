// A selection: what sets it apart from the rest, and taking it away.
const MOST_DIFFERENCES = 12;
const MOST_CLASSES_OF_A_COLUMN = 3;

// The count, sum and sum of squares.
function moments(values, rows, origin = 0) {
  let [count, sum, squares] = [0, 0, 0];
  for (let at = 0; at < rows.length; at++) {
    const value = values[rows[at]];
    if (value === null) continue;
    count++;
    sum += value - origin;
    squares += (value - origin) ** 2;
  }
  return [count, sum, squares];
}

// Cohen's d. A column that is constant on both sides gets a tenth of its whole spread.
function contrast(own, all) {
  const rest = all.map((moment, k) => moment - own[k]);
  const scatter = ([count, sum, squares]) => Math.max(squares - sum ** 2 / count, 0);
  const [inside, outside] = [own, rest].map(([count, sum]) => sum / count);
  const variance = Math.max((scatter(own) + scatter(rest)) / Math.max(all[0] - 2, 1), scatter(all) / all[0] / 100);
  return { inside, outside, effect: (inside - outside) / Math.sqrt(variance) || 0 };
}

function numberContrast(column, rows) {
  const values = column.levels ?? column.values;
  const origin = values.find((value) => value !== null);
  column.moments ??= moments(values, everyRow, origin);
  const { inside, outside, effect } = contrast(moments(values, rows, origin), column.moments);
  const means = [inside, outside].map((mean) => (column.low ?? 0) + (column.step ?? 1) * (mean + origin));
  const digits = 3 + Math.max(0, Math.min(9, Math.floor(Math.log10(Math.abs(means[1] / (means[0] - means[1]))) || 0)));
  return { column, name: column.name, effect, means, shown: means.map((mean) => shortNumber(mean, digits)) };
}

function classContrasts(column, rows) {
  const countsIn = (some) => some.reduce((counts, row) => (counts[column.codes[row]]++, counts), column.names.map(() => 0));
  column.counts ??= countsIn(everyRow);
  const found = countsIn(rows).map((own, code) => {
    const { inside, outside, effect } = contrast([rows.length, own, own], [everyRow.length, column.counts[code], column.counts[code]]);
    const shown = [inside, outside].map((share) => `${shortNumber(100 * share, share < 0.01 ? 1 : 3)}%`);
    return { column, name: `${column.name}: ${column.names[code]}`, effect, shown };
  });
  return strongestFirst(found.filter(({ effect }) => effect > 0)).slice(0, MOST_CLASSES_OF_A_COLUMN);
}

const strongestFirst = (contrasts) => [...contrasts].sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));

// Neighbouring points of a spectrum say the same, so only the strongest of a stretch is listed.
function peaksOf(contrasts) {
  const reach = Math.floor(contrasts.length / 30);
  const isPeak = ({ effect }, k) => contrasts.slice(Math.max(k - reach, 0), k + reach + 1).every((near) => Math.abs(near.effect) <= Math.abs(effect));
  return contrasts.filter(isPeak);
}

function differenceRow({ column, name, effect, shown }, colourBy) {
  const row = element("tr", "");
  const button = element("button", "link", name);
  button.onclick = () => colourBy(column);
  row.append(element("th", ""), ...shown.map((text) => element("td", "", text)));
  row.firstChild.append(button);
  const size = Math.abs(effect) > 9.9 ? "9.9+" : Math.abs(effect).toFixed(1);
  row.append(element("td", effect > 0 ? "more" : "less", (effect > 0 ? "+" : "−") + size));
  return row;
}

function drawMeans(contrasts) {
  const { axis, unit } = data.features;
  const ends = [Math.min(...axis), Math.max(...axis)];
  if (unit === "cm-1") ends.reverse(); // as infrared spectra are printed
  const levels = contrasts.flatMap(({ means }) => means);
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const ascending = axis.map((_, k) => k).sort((a, b) => axis[a] - axis[b]);
  function drawCurve(id, heightOf) {
    const point = (k) => `${(100 * (axis[k] - ends[0])) / (ends[1] - ends[0])},${100 * (1 - heightOf(contrasts[k].means))}`;
    byId(id).setAttribute("points", ascending.map(point).join(" "));
  }
  ["mean-inside", "mean-outside"].forEach((id, side) => drawCurve(id, (means) => (means[side] - low) / (high - low || 1)));
  // Raw spectra nearly coincide, so their difference has a scale of its own.
  const widest = Math.max(...contrasts.map(({ means }) => Math.abs(means[0] - means[1])));
  drawCurve("mean-difference", ([inside, outside]) => 0.5 + (inside - outside) / (2 * widest || 1));
  const ticks = [ends[0], (ends[0] + ends[1]) / 2, ends[1]].map((point) => `${shortNumber(point, 5)} ${unit ?? ""}`);
  byId("axis").replaceChildren(...ticks.map((text) => element("span", "", text)));
  byId("range").textContent = `from ${shortNumber(low, 3)} to ${shortNumber(high, 3)}, and their difference, within ±${shortNumber(widest, 2)}`;
}

function describeSelection(rows, colourBy) {
  const canCompare = rows.length > 0 && rows.length < everyRow.length;
  byId("selected").textContent = rows.length ? `${counted(rows.length)} of ${counted(everyRow.length)} selected` : "Nothing is selected";
  byId("no-selection").hidden = rows.length > 0;
  byId("actions").hidden = !rows.length;
  byId("copy").textContent = "Copy";
  byId("ids").textContent = rows.slice(0, 4).map((row) => data.ids[row]).join(", ") + (rows.length > 4 ? ", …" : "");
  const ofFeatures = canCompare ? features.map((feature) => numberContrast(feature, rows)) : [];
  const ofColumns = data.columns
    .filter((column) => canCompare && !column.isTrust)
    .flatMap((column) => (column.codes ? classContrasts(column, rows) : [numberContrast(column, rows)]));
  const hasAxis = Boolean(data.features?.axis);
  const found = strongestFirst([...ofColumns, ...(hasAxis ? peaksOf(ofFeatures) : ofFeatures)]).filter(({ effect }) => Math.abs(effect) > 1e-6);
  byId("differences").replaceChildren(...found.slice(0, MOST_DIFFERENCES).map((one) => differenceRow(one, colourBy)));
  byId("contrast").hidden = !found.length;
  byId("means").hidden = !(hasAxis && canCompare);
  if (hasAxis && canCompare) drawMeans(ofFeatures);
}

function selectionText(rows, separator) {
  function quoted(cell) {
    // An apostrophe keeps a spreadsheet from running text as a formula.
    const isFormula = /^\s*[=+\-@]/.test(cell) && cell.length > 1 && Number.isNaN(Number(cell));
    const text = isFormula ? `'${cell}` : cell;
    return /["\r\n]/.test(text) || text.includes(separator) ? `"${text.replaceAll('"', '""')}"` : text;
  }
  const line = (cells) => `${cells.map(quoted).join(separator)}\n`;
  const lines = rows.map((row) => line([data.ids[row], ...data.columns.map((column) => cellOf(column, row) ?? "")]));
  return line([data.idName, ...data.columns.map(({ name }) => name)]) + lines.join("");
}

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Excel needs the byte-order mark to show anything but ASCII properly.
const saveSelection = (rows) => download(new Blob(["\ufeff", selectionText(rows, ",")], { type: "text/csv" }), "selection.csv");

async function copySelection(rows) {
  try {
    await navigator.clipboard.writeText(selectionText(rows, "\t"));
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Not allowed here";
  }
}
