// The text, a classifier's sequences, and the explanation of the chosen prediction.
const FULL_SURPRISE = 8;

function showBlock(block) {
  if (typeof block === "string") return make("p", block);
  const [title, headings, rows] = block;
  const linked = ([name, ...rest]) => [neuronButton(parseInt(name.slice(1)), name), ...rest];
  return table(title, headings, headings[0] === "<neuron" ? rows.map(linked) : rows);
}

function showPrediction(t) {
  const entry = data.entries[t];
  const here = byId(`byte-${t + data.shift}`);
  byId("text").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  byId("text").setAttribute("aria-activedescendant", here?.id ?? "");
  here?.setAttribute("aria-selected", "true");
  if (here) reveal(byId("text"), here);
  if (data.sequences.length) markRow(byId("sequences"), byId(`label-${t}`));
  byId("prediction").textContent = entry.title;
  for (const [id, [scale, shares]] of Object.entries(entry.rows)) {
    const cells = shares.map((share, lag) =>
      cell(t - lag, share / 1000, `lag ${lag}, ${digits((scale * share) / 1000)} nats`),
    );
    const target = data.shift ? cell(t + 1, 0, "the prediction") : make("span", entry.target);
    target.classList.add("target");
    byId(id).replaceChildren(...cells.reverse(), target);
    legend(`${id}-legend`, -1, `${digits(-scale)}, against`, `+${digits(scale)} nats, for`);
    byId(`${id}-legend`).hidden = !scale;
  }
  const circuit = entry.paths ? drawCircuit(entry.paths) : [];
  byId("circuit").replaceChildren(...circuit);
  byId("justification").replaceChildren(...entry.blocks.map(showBlock));
}

// From a symbol with no prediction, it goes on in `direction` to the next that has one.
function chooseSymbol(position, direction) {
  while (isShown(position) && !data.entries[position - data.shift]) position += direction;
  if (isShown(position)) select({ t: position - data.shift });
}

function lineStart(position) {
  while (position > data.start && !endsLine(position - 1)) position--;
  return position;
}

function lineEnd(position) {
  while (position < data.stop - 1 && !endsLine(position)) position++;
  return position;
}

byId("text").onkeydown = (event) => {
  const here = isShown(selection.t + data.shift) ? selection.t + data.shift : data.start;
  const column = here - lineStart(here);
  const inLine = (first) => Math.min(first + column, lineEnd(first));
  const next = {
    ArrowLeft: here - 1,
    ArrowRight: here + 1,
    ArrowUp: inLine(lineStart(Math.max(lineStart(here) - 1, data.start))),
    ArrowDown: inLine(lineEnd(here) + 1),
    Home: lineStart(here),
    End: lineEnd(here),
  }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  const inside = Math.min(Math.max(next, data.start, data.shift), data.stop - 1);
  chooseSymbol(inside, event.key === "ArrowLeft" ? -1 : 1);
};

fill(
  "text",
  shown.map((position) => {
    const entry = data.entries[position - data.shift];
    const bits = entry?.bits ?? 0;
    const node = cell(position, bits / FULL_SURPRISE, entry ? `${digits(bits)} bits` : "not scored");
    node.onclick = () => chooseSymbol(position, 1);
    if (entry && !data.shift) {
      node.dataset.label = entry.target + (entry.instead ? `, mistaken for ${entry.instead}` : "");
    }
    return Object.assign(node, { id: `byte-${position}`, role: "option" });
  }),
);
legend("surprise-legend", 0, "0 bits", `${FULL_SURPRISE} or more`);
for (const t of data.hardest) {
  const { target, where, bits } = data.entries[t];
  byId("hardest").append(button(`${target} after ${where}: ${digits(bits)} bits`, () => select({ t })));
}
if (data.sequences.length) {
  const rows = data.sequences.map((row) => [
    button(String(row.sequence)),
    make("span", row.read, { class: "bytes" }),
    row.label,
    row.chance,
    row.instead,
  ]);
  const list = table("", ["no.", "<symbols", "<label", "P", "<mistaken for"], rows);
  data.sequences.forEach(({ t, instead }, index) => {
    const row = Object.assign(list.tBodies[0].rows[index], { id: `label-${t}` });
    row.onclick = () => select({ t });
    row.classList.toggle("mistake", Boolean(instead));
  });
  byId("sequences").append(list);
}
