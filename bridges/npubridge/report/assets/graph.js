// The graph: a row for each node in execution order, with its edges drawn in lanes beside the rows.

const ROW_HEIGHT = 26;
const LANE_WIDTH = 11;
const MAX_LANES = 12;
const { nodes, parts } = facts;
const nodesOfOp = new Map();
const graph = { rows: [], selected: null };

function linkFacts() {
  const counts = {};
  let next = 0;
  for (const part of parts) {
    counts[part.place] = (counts[part.place] ?? -1) + 1;
    part.name = part.place === "whole" ? "not split" : `${part.place}_${counts[part.place]}`;
    Object.assign(part, { type: "part", part, open: true, nodes: nodes.slice(next, (next += part.count)) });
    for (const node of part.nodes) Object.assign(node, { type: "node", part, nodes: [node], readers: [], errors: [] });
    for (const run of part.runs) {
      const members = part.nodes.slice(run.start, run.start + run.period * run.repeats);
      Object.assign(run, { type: "run", part, open: false, nodes: members });
      for (const node of members) node.run = run;
    }
  }
  for (const node of nodes) {
    node.sources = [...new Set(node.inputs.map((input) => nodes[input.from]).filter(Boolean))];
    for (const source of node.sources) source.readers.push(node);
    for (const op of node.ops) nodesOfOp.set(op, node);
    const tensors = [...node.inputs, ...node.outputs].map((tensor) => tensor.name);
    node.text = [titleOf(node), node.part.name, ...node.ops, ...tensors, ...node.reasons.map((why) => why.reason)].join(" ");
  }
  for (const stage of facts.verification?.stages ?? []) {
    for (const layer of stage.layers) nodeOfLayer(layer)?.errors.push(Object.assign(layer, { stage: stage.name }));
  }
}

const nodeOfLayer = (layer) => nodesOfOp.get(layer.ops.findLast((op) => nodesOfOp.has(op)));
const macsOf = (item) => sum(item.nodes, (node) => node.macs);
const opsOf = (item) => [...new Set(item.nodes.flatMap((node) => node.ops))];
const worstOf = (item) => worst(item.nodes.flatMap((node) => node.errors));

function visibleRows(words) {
  return parts.flatMap((part) => {
    if (words.length) {
      const found = part.nodes.filter((node) => matches(words, node.text));
      return found.length ? [part, ...found] : [];
    }
    const unfolded = (node) => {
      const { run } = node;
      return run ? [run.nodes[0] === node && run, run.open && node].filter(Boolean) : [node];
    };
    return [part, ...(part.open ? part.nodes.flatMap(unfolded) : [])];
  });
}

function titleOf(item) {
  if (item.type === "part") return item.name;
  if (item.type === "node") return `${item.kind} ${item.mode}`.trim();
  if (item.repeats === 1) return `${counted(item.period, "node")} of one op`;
  const kinds = [...new Set(item.nodes.slice(0, item.period).map((node) => node.kind))];
  return `${item.repeats} × ${item.period === 1 ? kinds[0] : `(${kinds.join(", ")})`}`;
}

function rowCells(item, mostMacs) {
  const arrow = item.type === "node" ? "" : item.open ? "▾ " : "▸ ";
  const macs = macsOf(item);
  if (item.type === "part") {
    const size = `${counted(item.count, "node")} · ${amount(macs)} MACs`;
    const traffic = `in ${bytesOf(item.inputs)} · out ${bytesOf(item.outputs)}`;
    const name = html("strong", {}, item.name);
    return [badge(item.place, arrow + PLACES[item.place]), name, html("span", {}, size), html("span", {}, traffic)];
  }
  const ops = opsOf(item);
  const error = worstOf(item);
  const mark = error?.verdict === "differs" ? "✕ " : "";
  return [
    html("span", { title: titleOf(item) }, arrow + titleOf(item)),
    code(item.type === "run" && ops.length > 2 ? `${ops[0]} … ${ops.at(-1)}` : ops.join(" + ")),
    code(item.nodes.at(-1).outputs[0].type),
    html("span", { class: "number bar", style: `--share: ${(100 * macs) / mostMacs}%` }, macs ? amount(macs) : ""),
    html("span", { class: `number error ${error?.verdict ?? ""}` }, error && mark + errorText(error)),
  ];
}

function rowElement(item, index, mostMacs, isSearch) {
  const isMember = item.run && !isSearch;
  const attributes = {
    id: `row-${index}`,
    class: `row ${item.type} ${item.part.place}${isMember ? " member" : ""}`,
    role: "treeitem",
    "aria-level": item.type === "part" ? 1 : isMember ? 3 : 2,
    ...(item.type === "node" ? {} : { "aria-expanded": item.open }),
    click: () => (item.type === "node" ? select(item) : setOpen(item, !item.open)),
  };
  return html("div", attributes, rowCells(item, mostMacs));
}

// Each row that stands for nodes gets a dot, in a lane that it keeps as far as its last reader.
function placeDots(rows, isSearch) {
  const dotOfNode = new Map();
  const dots = rows.flatMap((item, row) => {
    if (item.type !== "node" && (item.open || isSearch)) return [];
    const dot = { item, row, last: row, readers: new Set() };
    for (const node of item.nodes) dotOfNode.set(node, dot);
    return [dot];
  });
  for (const [node, dot] of isSearch ? [] : dotOfNode) {
    for (const source of node.sources.map((each) => dotOfNode.get(each)).filter((each) => each !== dot)) {
      source.readers.add(dot);
      source.last = Math.max(source.last, dot.row);
    }
  }
  const busyUntil = [];
  for (const dot of dots) {
    const free = busyUntil.findIndex((row) => row <= dot.row);
    dot.lane = free < 0 ? Math.min(busyUntil.length, MAX_LANES - 1) : free;
    busyUntil[dot.lane] = Math.max(busyUntil[dot.lane] ?? 0, dot.last);
  }
  return { dots, width: 24 + LANE_WIDTH * busyUntil.length };
}

function drawDots(dots, width, height) {
  const at = (dot) => [17 + LANE_WIDTH * dot.lane, ROW_HEIGHT * (dot.row + 0.5)];
  const edges = dots.flatMap((dot) =>
    [...dot.readers].map((reader) => {
      const [[x, y], [endX, endY]] = [at(dot), at(reader)];
      const d = `M${x} ${y}V${endY - ROW_HEIGHT}c0 14 ${endX - x} 12 ${endX - x} ${ROW_HEIGHT}`;
      return svg("path", { d, class: dot.item.part.place + (dot.item.part === reader.item.part ? "" : " crossing") });
    }),
  );
  const marks = dots.map((dot) => {
    const [[x, y], { place }] = [at(dot), dot.item.part];
    const look = { class: place + (dot.item.type === "node" ? "" : " hollow") };
    if (place === "host") return svg("rect", { x: x - 3, y: y - 3, width: 6, height: 6, ...look });
    return svg("circle", { cx: x, cy: y, r: 3.5, ...look });
  });
  return svg("svg", { width, height, "aria-hidden": true }, edges, marks);
}

function drawGraph() {
  const words = searchWords();
  const isSearch = words.length > 0;
  const rows = (graph.rows = visibleRows(words));
  const found = rows.filter((item) => item.type === "node").length;
  const mostMacs = rows.reduce((most, item) => (item.type === "part" ? most : Math.max(most, macsOf(item))), 1);
  const { dots, width } = placeDots(rows, isSearch);
  const elements = rows.map((item, index) => rowElement(item, index, mostMacs, isSearch));
  byId("matches").textContent = isSearch ? `${found} of ${counted(nodes.length, "node")} match` : "";
  byId("graph").style.setProperty("--gutter", `${width}px`);
  const drawing = rows.length ? drawDots(dots, width, rows.length * ROW_HEIGHT) : html("p", { class: "empty" }, "No nodes.");
  byId("rows").replaceChildren(html("div", { role: "none" }, drawing, elements));
  markSelection();
}

function markSelection() {
  byId("rows").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  const element = byId(`row-${graph.rows.indexOf(graph.selected)}`);
  element?.setAttribute("aria-selected", true);
  byId("rows").setAttribute("aria-activedescendant", element?.id ?? "");
  return element;
}

function select(item) {
  graph.selected = item;
  drawDetails(item);
  const [row, frame] = [markSelection(), byId("graph")];
  // Only the graph's own frame scrolls; its legend covers the first row's worth.
  const [highest, lowest] = [row.offsetTop, row.offsetTop + 2 * ROW_HEIGHT - frame.clientHeight];
  frame.scrollTop = Math.min(highest, Math.max(lowest, frame.scrollTop));
}

function setOpen(item, open) {
  item.open = open;
  drawGraph();
  select(item);
}

function setAllOpen(open) {
  for (const part of parts) {
    part.open = true;
    for (const run of part.runs) run.open = open;
  }
  drawGraph();
}

function uncover(node) {
  node.part.open = true;
  if (node.run) node.run.open = true;
  drawGraph();
  select(node);
}

function goTo(node) {
  if (!matches(searchWords(), node.text)) clearSearch();
  uncover(node);
  byId("graph").scrollIntoView({ block: "nearest" });
  byId("rows").focus({ preventScroll: true });
}

function onGraphKey(event) {
  const { rows, selected: item } = graph;
  if (!rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
  const index = rows.indexOf(item);
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -Infinity, End: Infinity };
  const folds = { ArrowRight: true, ArrowLeft: false, Enter: !item.open, " ": !item.open };
  if (event.key in steps) select(rows[Math.max(0, Math.min(rows.length - 1, index + steps[event.key]))]);
  else if (!(event.key in folds) || index < 0) return;
  else if (item.type !== "node") setOpen(item, folds[event.key]);
  else if (event.key === "ArrowLeft") select(rows.includes(item.run) ? item.run : item.part);
  byId("rows").querySelector("[aria-selected]").scrollIntoView({ block: "nearest" });
  event.preventDefault();
}
