// The saved picture: the map as it is seen, with its title and its whole key.
const KEY_WIDTH = 300;
const KEY_LINE = 19;

function wrapped(context, text) {
  const lines = [""];
  for (const word of text.match(/\w{1,25}\s*|./gsu) ?? []) {
    if (context.measureText(lines.at(-1) + word).width > KEY_WIDTH) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines;
}

// Each entry is a colour or none, and a text.
function keyEntries({ column, members, scale }, hiddenClasses, rings) {
  const ofRings = rings.filter(([rows]) => rows.length).map(([, colour, meaning]) => [colour, meaning, "ring"]);
  if (!column) return ofRings;
  if (members) {
    const classes = column.names.map((name, code) => [column.colours[code], name]);
    return [[null, column.name], ...classes.filter((_, code) => !hiddenClasses.has(code)), ...ofRings];
  }
  const last = scale.ramp.length - 1;
  const level = (k) => scale.ends[k / last] ?? shortNumber(scale.low + ((scale.high - scale.low) * k) / last);
  const gaps = scale.hasGaps ? [[data.missing, "(missing)"]] : [];
  return [[null, column.name], ...scale.ramp.map((colour, k) => [colour, level(k)]).reverse(), ...gaps, ...ofRings];
}

function savePicture(view, scene, entries) {
  const onScreen = view.size;
  const [width, height] = onScreen.map((side) => Math.round((side * Math.max(onScreen[1], 720)) / onScreen[1]));
  const [picture, drawing] = [0, 1].map(() => document.createElement("canvas"));
  view.project(width, height);
  view.paint(drawing, scene, 2);
  view.project(...onScreen);

  const context = picture.getContext("2d");
  const family = getComputedStyle(document.body).fontFamily;
  context.font = `14px ${family}`;
  let [left, top, right] = [width + 12, 0, width];
  const placed = entries.map(([colour, text, shape]) => {
    const lines = wrapped(context, text);
    if (top && top + lines.length * KEY_LINE > height) [left, top] = [right + 12, KEY_LINE];
    right = Math.max(right, ...lines.map((line) => left + 32 + context.measureText(line).width));
    top += lines.length * KEY_LINE;
    return { colour, shape, lines, x: left, y: 52 + top - lines.length * KEY_LINE };
  });
  [picture.width, picture.height] = [2 * Math.ceil(right), 2 * (height + 48)];
  context.scale(2, 2);
  Object.assign(context, { fillStyle: "#fff", textBaseline: "middle", font: `600 18px ${family}`, lineWidth: 2 });
  context.fillRect(0, 0, right + 1, height + 48);
  context.drawImage(drawing, 0, 40, width, height);
  context.fillStyle = "#1d2430";
  context.fillText(document.title, 16, 22, right - 32);
  for (const { colour, shape, lines, x, y } of placed) {
    Object.assign(context, { fillStyle: "#1d2430", font: `${colour ? 400 : 600} 14px ${family}` });
    lines.forEach((line, k) => context.fillText(line, x + (colour ? 18 : 0), y + k * KEY_LINE));
    if (!colour) continue;
    Object.assign(context, { fillStyle: colour, strokeStyle: colour });
    context.beginPath();
    context.arc(x + 6, y, 5.5, 0, 7);
    shape === "ring" ? context.stroke() : context.fill();
  }
  picture.toBlob((blob) => download(blob, "map.png"));
}
