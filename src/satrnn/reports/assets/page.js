// What all the parts share. The text reaches the page only through textContent, so it can never
// become markup.
const byId = (id) => document.getElementById(id);
const decode = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
const zipped = new Blob([decode(byId("payload").textContent)]).stream();
const data = await new Response(zipped.pipeThrough(new DecompressionStream("gzip"))).json();
const states = new Int8Array(decode(data.states).buffer);
const range = (from, to) => Array.from({ length: Math.max(to - from, 0) }, (_, i) => from + i);
const shown = range(data.start, data.stop);
const isShown = (position) => position >= data.start && position < data.stop;
const digits = (value) => String(Number(value.toPrecision(3)));
const breaks = new Set(data.breaks);
const endsLine = (position) => data.cells[position] === "\\n" || breaks.has(position + 1);
const spelled = (from, to) => range(from, to).map((position) => data.cells[position]).join("");
const shareOf = (neuron, position) => states[neuron * shown.length + position - data.start] / 127;
const sequenceStart = (position) => data.breaks.findLast((t) => t <= position) ?? data.start;

function make(tag, content = "", attributes = {}, namespace = "http://www.w3.org/1999/xhtml") {
  const node = document.createElementNS(namespace, tag);
  node.append(...[content].flat());
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function button(content, onclick) {
  return Object.assign(make("button", content), { onclick });
}

function neuronButton(neuron, label) {
  return button(label, () => openNeuron(neuron));
}

function openNeuron(neuron) {
  select({ neuron });
  byId("browser").scrollIntoView();
}

function shade(share) {
  const strength = Math.sqrt(Math.min(Math.abs(share), 1));
  return `rgb(${data.colours[share > 0 ? 0 : 1].map((part) => 255 + (part - 255) * strength)})`;
}

function legend(id, from, low, high) {
  const bar = make("i");
  const stops = range(0, 21).map((i) => shade(from + ((1 - from) * i) / 20));
  bar.style.background = `linear-gradient(to right, ${stops})`;
  byId(id).replaceChildren(low, bar, high);
}

function cell(position, share, note) {
  const glyph = data.cells[position];
  const kind = glyph === "" ? "inner" : /^\\./.test(glyph) ? "escape" : "";
  const node = make("span", glyph, { class: kind, title: `${data.noun} ${position}: ${note}` });
  node.style.background = shade(share);
  return node;
}

function fill(id, cells) {
  byId(id).replaceChildren();
  cells.forEach((node, i) => byId(id).append(node, endsLine(shown[i]) ? "\n" : ""));
}

// A heading that starts with "<" is aligned left.
function table(title, headings, rows) {
  const sides = headings.map((heading) => ({ class: heading.startsWith("<") ? "left" : "" }));
  const head = make("tr", headings.map((h, i) => make("th", h.replace(/^</, ""), sides[i])));
  const body = rows.map((row) => make("tr", row.map((v, i) => make("td", v, sides[i]))));
  const node = make("table", [make("thead", head), make("tbody", body)]);
  return title ? make("div", [make("h3", title), node]) : node;
}

// Marks one row of a list, and brings it into the list's view without moving the page.
function markRow(list, row) {
  list.querySelector(".chosen")?.classList.remove("chosen");
  if (!row) return;
  row.classList.add("chosen");
  reveal(list, row);
}

function reveal(box, node) {
  const [outer, inner] = [box, node].map((each) => each.getBoundingClientRect());
  if (inner.top < outer.top + 24 || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 3;
  }
}
