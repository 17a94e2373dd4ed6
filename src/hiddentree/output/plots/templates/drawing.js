// The nodes and edges of the drawing, found by the ids that `GraphRenderer` gives their elements.
const OUTLINE_PADDING = 2.5; // SVG units.

const { graph } = pageData;
const edgeTable = tableById.get("edge-table");
const selectShapes = (groupId) => [...svg.querySelectorAll(`#${groupId} > path, #${groupId} use`)];

const nodes = selectShapes("nodes").map((shape, index) => ({
  name: graph.names[index],
  description: index < graph.observedCount ? graph.groups[index] : "hidden node",
  shape,
  elements: [shape, getElement(`name-${index}`)].filter(Boolean),
  edges: [],
}));
const edges = graph.edges.map(([sourceIndex, targetIndex]) => ({
  source: nodes[sourceIndex],
  target: nodes[targetIndex],
  kinds: new Set(),
  marks: [],
  isShown: true,
}));
const getEdgesOfKind = (kind) => graph.edgeIndices[kind].map((index) => edges[index]);
for (const kind in graph.edgeIndices) getEdgesOfKind(kind).forEach((edge) => edge.kinds.add(kind));

const mainEdges = edges.filter((edge) => !edge.kinds.has("further"));
selectShapes("edges").forEach((path, index) => (mainEdges[index].curve = path));
for (const [groupId, kind] of [["further-edges", "further"], ["arrowheads", "lagged"], ["alternatives", "alternative"]]) {
  const groupEdges = getEdgesOfKind(kind);
  selectShapes(groupId).forEach((shape, index) => {
    if (kind === "further") groupEdges[index].curve = shape;
    else groupEdges[index].marks.push(shape);
  });
}
for (const { index, texts } of edgeTable?.rows ?? []) { // By decreasing absolute strength.
  const edge = edges[index];
  const label = getElement(`edge-label-${index}`) ?? getElement(`further-label-${index}`);
  Object.assign(edge, { texts, elements: [edge.curve, ...edge.marks, label].filter(Boolean) });
  edge.source.edges.push(edge);
  edge.target.edges.push(edge);
}

const hubNode = nodes.reduce((hub, node) => (node.edges.length > hub.edges.length ? node : hub));

/** Return the symbol of `edge`, read from its source, or from its target if `isReversed`. */
function getEdgeSymbol(edge, isReversed = false) {
  if (!edge.kinds.has("lagged")) return "–";
  return (isReversed ? "←" : "→") + (edge.kinds.has("oriented") ? "" : "?");
}

function formatEdgeTooltip(edge) {
  const lines = edge.texts.map((text, index) => text && `${edgeTable.headings[index]}: ${text}`);
  return [`${edge.source.name} ${getEdgeSymbol(edge)} ${edge.target.name}`, ...lines.slice(2).filter(Boolean)].join("\n");
}

const formatNodeTooltip = (node) => [node.name, node.description].filter(Boolean).join("\n");

function createSvgElement(tagName, attributes) {
  const element = document.createElementNS(svg.namespaceURI, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Return a new group above the drawing, which the pointer, screen readers and printers ignore. */
const addOverlay = () => svg.appendChild(createSvgElement("g", { class: "overlay", "aria-hidden": true }));

/** Return a rectangle of the class `className`, at `padding` units around `node`. */
function createOutline(node, className, padding = OUTLINE_PADDING) {
  const { x, y, width, height } = node.shape.getBBox();
  return createSvgElement("rect", { class: className, x: x - padding, y: y - padding, width: width + 2 * padding, height: height + 2 * padding, rx: 2 * padding });
}
