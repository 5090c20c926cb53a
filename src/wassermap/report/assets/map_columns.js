// The samples' columns and features, and the colours and the key that one of them gives.
const data = JSON.parse(document.getElementById("data").textContent);
const everyRow = data.ids.map((_, row) => row);
const RAMP = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"];
const TRUST_RAMP = ["#b2182b", "#ef8a3c", "#f3d58b", "#a9c6de"];

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const shortNumber = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const packed = (colour) => parseInt(colour.slice(1), 16);
const hex = (colour) => `#${colour.toString(16).padStart(6, "0")}`;

// Users' text is only ever set as text.
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function unpackedFeatures({ names, low, step, codes }) {
  const text = atob(codes);
  const levels = new Uint16Array(text.length / 2);
  for (let at = 0; at < levels.length; at++) levels[at] = text.charCodeAt(2 * at) | (text.charCodeAt(2 * at + 1) << 8);
  return names.map((name, k) => ({
    name,
    isFeature: true,
    low: low[k],
    step: step[k],
    levels: levels.subarray(k * everyRow.length, (k + 1) * everyRow.length),
  }));
}

const features = data.features ? unpackedFeatures(data.features) : [];
const columns = [...data.columns, ...features];
const numberAt = (column, row) => (column.isFeature ? column.low + column.step * column.levels[row] : column.values[row]);

// A cell as text, or null if it is empty.
function cellOf(column, row) {
  if (column.isFeature) return shortNumber(numberAt(column, row));
  if (column.texts) return column.texts[row] || null;
  if (column.codes) return column.codes[row] === column.restCode ? null : column.names[column.codes[row]];
  return column.values[row] === null ? null : String(column.values[row]);
}

function scaleOf(column) {
  const sorted = Float64Array.from(everyRow.map((row) => numberAt(column, row)).filter((value) => value !== null)).sort();
  // Leaving out the extreme percent keeps one outlier from using up the scale.
  const cut = Math.floor(sorted.length / 100);
  let [low, high] = [sorted[cut] ?? 0, sorted.at(-1 - cut) ?? 0];
  if (low === high && sorted.length) [low, high] = [sorted[0], sorted.at(-1)];
  // On a nearly perfect map, no sample should be red.
  if (column.isTrust) [low, high] = [Math.min(low, 0.9), 1];
  const ends = [(sorted[0] < low ? "≤ " : "") + shortNumber(low), (sorted.at(-1) > high ? "≥ " : "") + shortNumber(high)];
  return { low, high, ends, ramp: column.isTrust ? TRUST_RAMP : RAMP, hasGaps: sorted.length < everyRow.length };
}

function shadesOf(ramp) {
  return Array.from({ length: 256 }, (_, shade) => {
    const place = (shade / 255) * (ramp.length - 1);
    const [from, to] = [Math.floor, Math.ceil].map((end) => packed(ramp[end(place)]));
    const mix = (shift) => Math.round(((from >> shift) & 255) * (1 - (place % 1)) + ((to >> shift) & 255) * (place % 1));
    return (mix(16) << 16) | (mix(8) << 8) | mix(0);
  });
}

// Each sample's colour, the order to draw them in, and what the key needs.
function colouring(column) {
  if (!column) return { colours: everyRow.map(() => packed(data.plain)), order: everyRow };
  if (column.codes) {
    const members = column.names.map(() => []);
    column.codes.forEach((code, row) => members[code].push(row));
    const palette = column.colours.map(packed);
    const largestFirst = [...members].sort((a, b) => b.length - a.length);
    return { column, members, colours: column.codes.map((code) => palette[code]), order: largestFirst.flat() };
  }
  const scale = scaleOf(column);
  const shades = shadesOf(scale.ramp);
  const values = everyRow.map((row) => numberAt(column, row));
  const share = (value) => Math.max(0, Math.min(1, (value - scale.low) / (scale.high - scale.low || 1)));
  const colours = values.map((value) => (value === null ? packed(data.missing) : shades[Math.round(255 * share(value))]));
  const known = everyRow.filter((row) => values[row] !== null);
  if (column.isTrust) known.sort((a, b) => values[b] - values[a]);
  return { column, scale, colours, order: [...everyRow.filter((row) => values[row] === null), ...known] };
}
