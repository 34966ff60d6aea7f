// What is chosen, which the URL keeps: #t=42&neuron=8&span=10-14
const selection = {};

function select(changes) {
  if (changes.span) changes.span[1] = Math.min(changes.span[1], changes.span[0] + LONGEST_SPAN - 1);
  Object.assign(selection, changes);
  const shows = { t: showPrediction, neuron: showNeuron, span: showMatches };
  for (const [name, value] of Object.entries(changes)) shows[name](value);
  const { t, neuron, span } = selection;
  const hash = `#t=${t}&neuron=${neuron}${span ? `&span=${span.join("-")}` : ""}`;
  // A notebook's frame has no URL of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", hash);
}

function selectFromUrl() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const number = (name) => (/^\d+$/.test(asked.get(name)) ? Number(asked.get(name)) : -1);
  const span = /^(\d+)-(\d+)$/.exec(asked.get("span"))?.slice(1).map(Number);
  select({
    t: data.entries[number("t")] ? number("t") : data.opening,
    neuron: data.neurons[number("neuron")] ? number("neuron") : (moving[0] ?? 0),
    span: span?.every(isShown) && span[0] <= span[1] ? span : null,
  });
}

for (const link of document.querySelectorAll("nav button")) {
  link.onclick = () => byId(link.dataset.to).scrollIntoView();
}
addEventListener("hashchange", selectFromUrl);
selectFromUrl();
