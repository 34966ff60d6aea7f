// The list of neurons, and the text coloured by one of them.
const stateCells = shown.map((position) =>
  Object.assign(cell(position, 0, ""), { id: `state-${position}` }),
);
fill("neuron-text", stateCells);

function showNeuron(neuron) {
  const { label, rule, fit, reach, strongest, isConstant } = data.neurons[neuron];
  const state = (position) => (shareOf(neuron, position) * reach).toFixed(2);
  const about = rule ? `${rule} (${fit})` : isConstant ? "constant" : "no short rule";
  byId("neuron").replaceChildren(`The text, coloured by ${label}`, make("small", about));
  stateCells.forEach((node, i) => {
    node.style.background = shade(shareOf(neuron, shown[i]));
    node.title = `${data.noun} ${shown[i]}: h = ${state(shown[i])}`;
  });
  legend("neuron-legend", data.lowest, String(data.lowest), `+${digits(reach)}`);
  const context = (p) => make("span", spelled(Math.max(p - 23, sequenceStart(p)), p + 1), { class: "bytes" });
  const tables = strongest.map((ranked, side) =>
    table(
      `Where h${neuron} is ${side ? "lowest" : "highest"}`,
      ["position", "h", "just after"],
      ranked.map((p) => [String(p), state(p), context(p)]),
    ),
  );
  byId("contexts").replaceChildren(...tables);
  byId("constant").open ||= isConstant;
  for (const id of ["moving", "constant"]) markRow(byId(id), byId(id).querySelector(`#neuron-${neuron}`));
}

function listNeurons(neurons, headings, columns) {
  const rows = neurons.map((neuron) => [button(data.neurons[neuron].label), ...columns(neuron)]);
  const list = table("", ["<neuron", ...headings], rows);
  neurons.forEach((neuron, index) =>
    Object.assign(list.tBodies[0].rows[index], { id: `neuron-${neuron}`, onclick: () => select({ neuron }) }),
  );
  return list;
}

const described = (neuron) => {
  const { importance, rule } = data.neurons[neuron];
  return [importance.toFixed(3), rule ?? "no short rule"];
};
byId("moving").append(listNeurons(moving, ["nats", "<what it responds to"], described));
const constant = data.order.filter((neuron) => data.neurons[neuron].isConstant).sort((a, b) => a - b);
const restingAt = (neuron) => [(shareOf(neuron, data.stop - 1) * data.neurons[neuron].reach).toFixed(2)];
byId("constant").hidden = !constant.length;
byId("constant").firstChild.append(`${constant.length} constant neuron${constant.length > 1 ? "s" : ""}`);
byId("constant").append(make("div", listNeurons(constant, ["h"], restingAt), { class: "short" }));

let anchor;
const positionOf = (event) => Number(event.target.id.replace("state-", ""));
byId("neuron-text").onmousedown = (event) => {
  if (!event.shiftKey || !isShown(anchor)) anchor = positionOf(event);
};
byId("neuron-text").onmouseup = (event) => {
  const ends = [anchor, positionOf(event)];
  if (ends.every(isShown)) select({ span: ends.sort((a, b) => a - b) });
  getSelection().removeAllRanges();
};
