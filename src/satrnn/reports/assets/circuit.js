// A circuit as a graph over the text. Time runs to the right, with a row for each neuron.
const draw = (tag, attributes, content) =>
  make(tag, content, attributes, "http://www.w3.org/2000/svg");
const LETTER = 7.3;
const ROW = 19;

function drawCircuit({ title, symbols, output, neurons, events, links, note }) {
  const labels = [...symbols.map((glyph) => glyph.trim() || "␣".repeat(glyph.length)), output];
  const least = Math.min(60, 520 / labels.length);
  const widths = labels.map((label) => Math.max(label.length * LETTER + 3, least));
  const lefts = widths.map((_, i) => widths.slice(0, i).reduce((a, b) => a + b, 52));
  const x = (column) => lefts[column] + widths[column] / 2;
  const floor = ROW * neurons.length + 26;
  const y = (row) => floor - (row < 0 ? 0 : 16 + ROW * row);
  const width = lefts.at(-1) + widths.at(-1);
  const svg = draw("svg", { viewBox: `0 0 ${width} ${floor + 20}`, width, role: "group" });
  const heaviest = Math.max(...links.map((link) => Math.abs(link[4])), 1e-9);

  function opening(neuron, node) {
    node.onclick = () => openNeuron(neuron);
    node.dataset.neuron = neuron;
    const { label, rule } = data.neurons[neuron];
    node.append(draw("title", {}, rule ?? label));
    return node;
  }

  neurons.forEach((neuron, row) => {
    const name = draw("text", { x: 22, y: y(row) + 4, tabindex: 0, role: "button" }, `h${neuron}`);
    name.onkeydown = (event) => event.key === "Enter" && openNeuron(neuron);
    const rail = draw("line", { x1: 46, x2: width, y1: y(row), y2: y(row), stroke: "#eee" });
    svg.append(rail, opening(neuron, name));
  });
  labels.forEach((label, column) => {
    const kind = column === symbols.length ? "output" : "symbol";
    svg.append(draw("text", { x: x(column), y: floor + 14, class: kind }, label));
  });
  for (const [from, fromRow, to, toRow, nats] of links) {
    const ends = { x1: x(from), y1: y(fromRow), x2: x(to), y2: y(toRow) };
    const look = { stroke: shade(Math.sign(nats)), "stroke-width": 0.6 + (4 * Math.abs(nats)) / heaviest };
    svg.append(draw("line", { ...ends, ...look, class: "link" }, draw("title", {}, `${nats} nats`)));
  }
  for (const [column, row, isOn] of events) {
    const dot = { cx: x(column), cy: y(row), r: 4, fill: isOn ? "black" : "white", stroke: "black" };
    svg.append(opening(neurons[row], draw("circle", dot)));
  }
  const key = make("p", `${data.key} Click a neuron to open it. ${note}`, { class: "hint" });
  return [make("h3", title), svg, key];
}
