// The head of the page, and the wiring of search and keys.

function figures() {
  const { split } = facts;
  if (!split) {
    const whole = { nodes };
    return [
      ["Paddle ops after folding", opsOf(whole).length.toLocaleString("en")],
      ["Nodes", nodes.length.toLocaleString("en")],
      ["MACs", amount(macsOf(whole)), "a dynamic size counts as 1"],
    ];
  }
  const count = (place) => parts.filter((part) => part.place === place).length;
  return [
    ["NPU subgraphs", String(count("npu")), `and ${count("host")} on the host`],
    ["MACs on the NPU", share(split.npu_macs, split.macs), `of ${amount(split.macs)}`],
    ["Ops on the NPU", share(split.npu_ops, split.ops), `${split.npu_ops} of ${split.ops}`],
    ["Crossing the boundary", bytes(split.boundary_bytes), "in each run"],
  ];
}

function showVerdict(tone, label, text, notes) {
  Object.assign(byId("verdict"), { hidden: false, className: tone });
  fill(byId("verdict"), {}, [badge(tone, label), text, notes.map((note) => html("p", { class: "faint" }, note))]);
}

function drawHead() {
  const { verification, unsupported } = facts;
  document.title = `${facts.model} · npu-bridge`;
  byId("model").textContent = facts.model + (facts.target ? ` → ${facts.target}` : "");
  byId("device").textContent = facts.device ?? "";
  byId("footer").textContent = `paddle-npu-bridge ${facts.version}. MACs are those of convolutions and matrix products outside control flow.`;
  for (const [name, value, remark] of unsupported ? [] : figures()) {
    const content = [html("dt", { class: "faint" }, name), html("dd", {}, value, remark && faint(remark))];
    byId("figures").append(html("div", { class: "card" }, content));
  }
  if (unsupported) showVerdict("differs", "✕ Does not convert", unsupported, []);
  if (!verification) return;
  const { passed, hasReference, conclusion, notes, seed } = verification;
  const [tone, label] = !passed ? ["differs", "✕ Mismatch"] : hasReference ? ["agrees", "✓ Verified"] : ["tie", "No reference"];
  showVerdict(tone, label, conclusion, seed === null ? notes : [`The inputs were made up from seed ${seed}.`, ...notes]);
}

function drawSearched() {
  drawGraph();
  if (facts.split) drawHostOps();
  if (facts.verification) drawLayers();
}

function clearSearch() {
  byId("search").value = "";
  drawSearched();
}

function onPageKey(event) {
  const search = byId("search");
  const firstMatch = graph.rows.find((item) => item.type === "node");
  if (event.key === "Escape" && search.value) {
    clearSearch();
    if (graph.selected?.type === "node") uncover(graph.selected);
  } else if (event.target !== search && event.key === "/") search.focus();
  else if (event.target === search && ["Enter", "ArrowDown"].includes(event.key) && firstMatch) goTo(firstMatch);
  else return;
  event.preventDefault();
}

// The page opens on what most needs a look: a mismatch, else the first op on the host.
function firstOfInterest() {
  const failed = facts.verification?.stages.find((stage) => !stage.passed);
  const mismatch = failed && [...failed.layers, ...failed.outputs].find((each) => each.verdict === "differs");
  return (mismatch && nodeOfLayer(mismatch)) || nodes.find((node) => node.reasons.length);
}

linkFacts();
drawHead();
document.body.classList.toggle("verified", Boolean(facts.verification));
byId("graph-section").hidden = !parts.length;
byId("host-section").hidden = byId("host-link").hidden = !facts.split;
byId("verify-section").hidden = byId("verify-link").hidden = !facts.verification;
if (facts.verification) drawStages();
drawSearched();
if (firstOfInterest()) uncover(firstOfInterest());
else if (parts.length) select(parts[0]);

byId("search").addEventListener("input", drawSearched);
byId("expand").addEventListener("click", () => setAllOpen(true));
byId("collapse").addEventListener("click", () => setAllOpen(false));
byId("rows").addEventListener("keydown", onGraphKey);
document.addEventListener("keydown", onPageKey);
