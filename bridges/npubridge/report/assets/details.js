// The panel on the selected row, and the table of host ops.

const pair = (left, right) => html("span", { class: "pair" }, left, right);
const NO_REMEDY = "No option moves it: replace it in the model, or cut the model above it with --outputs.";
const remedyOf = (why) => why.remedy || NO_REMEDY;

function listed(title, items) {
  return items.length ? [html("h4", {}, title), html("ul", {}, items.map((item) => html("li", {}, item)))] : [];
}

function tensorLine(tensor) {
  const source = nodes[tensor.from];
  const name = code(tensor.name || (source ? source.kind : "unnamed"));
  return pair(source ? link(name, () => goTo(source)) : name, faint(tensor.type));
}

function reasonLine(why) {
  return html("p", { class: "reason" }, why.reason, html("br", {}), faint(why.remedy ? `To move it: ${why.remedy}` : NO_REMEDY));
}

function errorLine(error) {
  const figure = `${errorText(error)}, limit ${limitText(error.limit)}`;
  const line = pair(error.stage, error.verdict === "agrees" ? faint(figure) : badge(error.verdict, figure));
  return error.verdict === "agrees" ? line : [line, faint(`${error.tensor}: ${error.description}`)];
}

function worstOfEachStage(item) {
  const errors = item.nodes.flatMap((node) => node.errors);
  const stages = facts.verification?.stages ?? [];
  return stages.map((stage) => worst(errors.filter((error) => error.stage === stage.name))).filter(Boolean);
}

function drawDetails(item) {
  const ops = opsOf(item);
  const work = `${counted(ops.length, "Paddle op")} · ${counted(macsOf(item), "MAC")}`;
  const readers = (item.readers ?? []).map((reader) => link(code(reader.ops[0] ?? reader.kind), () => goTo(reader)));
  const content = html(
    "div",
    {},
    html("h3", {}, badge(item.part.place, PLACES[item.part.place]), titleOf(item)),
    item.type === "node" && html("p", {}, code(ops.join(" + "))),
    faint(work),
    listed("Why it is on the host", (item.reasons ?? []).map(reasonLine)),
    listed("Largest error of a layer", worstOfEachStage(item).map(errorLine)),
    listed("Inputs", (item.inputs ?? item.nodes[0].inputs).map(tensorLine)),
    listed("Outputs", (item.outputs ?? item.nodes.at(-1).outputs).map(tensorLine)),
    listed("Read by", readers),
    listed("Attributes", (item.attributes ?? []).map(code)),
  );
  byId("details").replaceChildren(content);
}

function opLink(name) {
  const node = nodesOfOp.get(name);
  return node ? link(code(name), () => goTo(node)) : code(name);
}

// Ops that share their reasons stand together.
function drawHostOps() {
  const words = searchWords();
  const groups = new Map();
  for (const op of facts.split.host_ops) {
    const key = JSON.stringify(op.reasons);
    if (!matches(words, [op.name, ...op.outputs, key, nodesOfOp.get(op.name)?.text].join(" "))) continue;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(op);
  }
  const rows = [...groups.values()].flatMap((ops) =>
    ops[0].reasons.map((why, index, all) => {
      const names = !index && html("td", { rowspan: all.length }, html("div", {}, ops.map((op) => opLink(op.name))));
      return html("tr", {}, names, cell(why.reason), cell(remedyOf(why)));
    }),
  );
  const nothing = html("p", { class: "empty" }, words.length ? "No host op matches." : "Every op is on the NPU.");
  byId("host-ops").replaceChildren(rows.length ? table(["Ops", "Why", "What would move it"], rows) : nothing);
}
