// Spans whose states are like those of the chosen one.
const LONGEST_SPAN = 64;
const MATCHES = 8;
const moving = data.order.filter((neuron) => !data.neurons[neuron].isConstant);

// [position][moving neuron]: each state less that neuron's mean.
const centred = shown.map(() => new Float32Array(moving.length));
moving.forEach((neuron, j) => {
  const mean = shown.reduce((sum, position) => sum + shareOf(neuron, position), 0) / shown.length;
  shown.forEach((position, i) => (centred[i][j] = shareOf(neuron, position) - mean));
});

function dot(a, b) {
  let sum = 0;
  for (let j = 0; j < a.length; j++) sum += a[j] * b[j];
  return sum;
}
const squares = centred.map((state) => dot(state, state));

// The best that overlap neither the chosen span nor each other, by the cosine of all their states.
function likeSpans(first, length) {
  const steps = range(-data.start, length - data.start);
  const size = (from) => steps.reduce((sum, step) => sum + squares[from + step], 0);
  const agreement = (from) =>
    steps.reduce((sum, step) => sum + dot(centred[first + step], centred[from + step]), 0);
  const own = size(first);
  const candidates = range(data.start, data.stop - length + 1)
    .filter((from) => sequenceStart(from + length - 1) <= from)
    .map((from) => ({ from, likeness: agreement(from) / (Math.sqrt(own * size(from)) || 1) }))
    .sort((a, b) => b.likeness - a.likeness);
  const found = [];
  for (const candidate of candidates) {
    const isApart = ({ from }) => Math.abs(from - candidate.from) >= length;
    if (found.length < MATCHES && candidate.likeness > 0 && [{ from: first }, ...found].every(isApart)) {
      found.push(candidate);
    }
  }
  return found;
}

// The neurons that stay furthest to one side of their means, all through the span.
function heldThrough(first, length) {
  const held = moving.map((neuron, j) => {
    const values = range(first, first + length).map((position) => centred[position - data.start][j]);
    return { neuron, isHigh: values[0] > 0, by: Math.max(Math.min(...values), -Math.max(...values)) };
  });
  return held.filter(({ by }) => by > 0.25).sort((a, b) => b.by - a.by).slice(0, 8);
}

function showMatches(span) {
  const marks = new Map();
  byId("matches").replaceChildren();
  if (span) {
    const [first, length] = [span[0], span[1] + 1 - span[0]];
    const found = likeSpans(first, length);
    for (const { from } of found) range(from, from + length).forEach((p) => marks.set(p, "match"));
    range(first, first + length).forEach((position) => marks.set(position, "span"));
    const inContext = (from) => {
      const before = spelled(Math.max(from - 20, sequenceStart(from)), from);
      return make("span", [before, make("mark", spelled(from, from + length))], { class: "bytes" });
    };
    const rows = found.map(({ from, likeness }) => [
      button(String(from), () => select({ span: [from, from + length - 1] })),
      likeness.toFixed(2),
      inContext(from),
    ]);
    const held = heldThrough(first, length).flatMap(({ neuron, isHigh }, index) => [
      index ? ", " : " ",
      button(`h${neuron} ${isHigh ? "high" : "low"}`, () => select({ neuron })),
    ]);
    byId("matches").append(
      make("h2", ["Spans with states like ", make("mark", spelled(first, first + length), { class: "bytes" })]),
      make("p", held.length ? ["All through it:", ...held] : "No neuron stands out all through it."),
      rows.length ? table("", ["position", "likeness", "span"], rows) : make("p", "There is none."),
      make("p", button("Clear the span", () => select({ span: null }))),
    );
  }
  stateCells.forEach((node, i) => (node.dataset.mark = marks.get(shown[i]) ?? ""));
}
