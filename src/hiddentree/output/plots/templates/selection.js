// Selecting a node, by search or otherwise, to show its neighbors; and the switches of edges.
const MAX_LISTED_MATCH_COUNT = 8;
const PANEL_COLUMN_KEYS = ["strength", "lag", "sign", "support"];
const MIN_OVERVIEW_PIXELS_PER_UNIT = 0.75; // Names then have under 7 pixels.
const MIN_NARROW_OVERVIEW_PIXELS_PER_UNIT = 0.67; // Names then have 6 pixels, the least that a phone shows legibly.
const NARROW_WINDOW_QUERY = "screen and (width < 48rem)"; // As in drawing.css.
const NEIGHBORHOOD_FILL_FRACTION = 0.9; // Of the visible area.

const selectionOverlay = addOverlay();
const nodePanel = getElement("node-panel");
const searchInput = getElement("search");
let selectedNode = null;

const getNeighbor = (edge, node) => (edge.source === node ? edge.target : edge.source);
const getShownEdges = (node) => node.edges.filter((edge) => edge.isShown);

/** Emphasize `node` with its edges and neighbors, and list them in the panel. Null clears both. */
function selectNode(node) {
  selectedNode = node;
  selectionOverlay.replaceChildren();
  nodePanel.hidden = !node;
  for (const button of getElement("matches").children) button.ariaPressed = button.node === node;
  if (!node) return;
  const shownEdges = getShownEdges(node);
  const neighbors = new Set(shownEdges.map((edge) => getNeighbor(edge, node)));
  selectionOverlay.append(createSvgElement("rect", { class: "backdrop", width: fullView.width, height: fullView.height }));
  for (const element of [...shownEdges, ...neighbors, node].flatMap((item) => item.elements)) {
    const copy = selectionOverlay.appendChild(element.cloneNode(true));
    for (const name of ["id", "tabindex", "role", "aria-label"]) copy.removeAttribute(name);
    copy.style.strokeOpacity = 1;
  }
  selectionOverlay.append(createOutline(node, "highlight"));
  fillNodePanel(node);
}

function fillNodePanel(node) {
  const shownEdges = getShownEdges(node);
  const hiddenCount = node.edges.length - shownEdges.length;
  const summaryParts = [node.description, formatCount(shownEdges.length, "edge"), hiddenCount && `${hiddenCount} switched off`];
  getElement("node-name").textContent = node.name;
  getElement("node-summary").textContent = summaryParts.filter(Boolean).join(" · ");
  const table = getElement("node-edges");
  table.replaceChildren();
  if (!shownEdges.length) return;
  const columnIndices = PANEL_COLUMN_KEYS.map((key) => edgeTable.keys.indexOf(key)).filter((index) => index >= 0);
  const appendRow = (tagName, firstContent, texts) => table.insertRow().append(
    createElement(tagName, {}, ...firstContent),
    ...columnIndices.map((index) => createElement(tagName, { className: "number" }, texts[index])),
  );
  appendRow("th", ["Neighbour"], edgeTable.headings);
  for (const edge of shownEdges) {
    const neighbor = getNeighbor(edge, node);
    const button = createElement("button", {}, neighbor.name);
    button.onclick = () => {
      revealNode(neighbor);
      getElement("node-name").focus({ preventScroll: true }); // The button is gone.
    };
    const prefix = edge.kinds.has("lagged") ? `${getEdgeSymbol(edge, edge.target === node)} ` : "";
    appendRow("td", [prefix, button], edge.texts);
  }
}

/** Select `node`, and show it at a legible scale, with its neighbors as far as they fit. */
function revealNode(node) {
  selectNode(node);
  const shapes = [node, ...getShownEdges(node).map((edge) => getNeighbor(edge, node))].map(({ shape }) => shape);
  setView(fullView);
  if (getPixelsPerUnit() >= MIN_LEGIBLE_PIXELS_PER_UNIT && shapes.every(isElementVisible)) return;
  const bounds = getBounds(shapes);
  const area = getVisibleArea();
  const fittingScale = NEIGHBORHOOD_FILL_FRACTION * getPixelsPerUnit() * Math.min(area.width / bounds.width, area.height / bounds.height);
  zoomView(clamp(fittingScale, MIN_LEGIBLE_PIXELS_PER_UNIT, READING_PIXELS_PER_UNIT) / getPixelsPerUnit());
  centerElements(shapes);
  if (!isElementVisible(node.shape)) centerElements([node.shape]);
}

/** Return the nodes whose names contain `text`: exact matches, then prefixes, then the others. */
function findNodes(text) {
  const query = normalizeText(text);
  const getRank = ({ name, normalizedName }) =>
    [name === text.trim(), normalizedName === query, normalizedName.startsWith(query), true].indexOf(true);
  for (const node of nodes) node.normalizedName ??= normalizeText(node.name);
  return nodes
    .filter((node) => node.normalizedName.includes(query))
    .sort((first, second) => getRank(first) - getRank(second) || compareText(first.name, second.name));
}

function clearSelection() {
  searchInput.value = "";
  getElement("matches").replaceChildren();
  selectNode(null);
}

/** Show the whole drawing; or part of it, if it would be illegible because of long names or a narrow window. */
function resetView() {
  setView(fullView);
  const wrappedCount = nodes.filter(({ elements: [, label] }) => label?.querySelectorAll("text").length > 1).length;
  const isPartial =
    (2 * wrappedCount > nodes.length && getPixelsPerUnit() < MIN_OVERVIEW_PIXELS_PER_UNIT) ||
    (matchMedia(NARROW_WINDOW_QUERY).matches && getPixelsPerUnit() < MIN_NARROW_OVERVIEW_PIXELS_PER_UNIT && getElement("name-0"));
  getElement("partial-view").hidden = !isPartial;
  if (!isPartial) return;
  const scale = getPixelsPerUnit() / MIN_LEGIBLE_PIXELS_PER_UNIT;
  const [width, height] = [scale * fullView.width, scale * fullView.height];
  const { x, y } = getCenter(hubNode.shape.getBBox());
  setView({ x: x - width / 2, y: y - height / 2, width, height });
}

function resetDrawing() {
  clearSelection();
  resetView();
}

resetView();
searchInput.oninput = () => {
  if (!searchInput.value) return resetDrawing();
  const matches = findNodes(searchInput.value);
  const buttons = matches.slice(0, MAX_LISTED_MATCH_COUNT).map((node) => createElement("button", { node, title: node.name, onclick: () => revealNode(node) }, node.name));
  const countText = `${matches.length.toLocaleString("en")} found${matches.length ? ": " : ""}`;
  getElement("matches").replaceChildren(countText, ...buttons, matches.length > buttons.length ? "…" : "");
  if (svg.getBoundingClientRect().bottom > innerHeight) getElement("explorer").scrollIntoView();
  if (matches.length) revealNode(matches[0]);
  else selectNode(null);
};
getElement("reset-view").onclick = resetDrawing;
getElement("node-close").onclick = () => {
  const { shape } = selectedNode;
  clearSelection();
  shape.focus({ preventScroll: true });
};

for (const kind of ["further", "contemporaneous"]) {
  getElement(`${kind}-switch`)?.addEventListener("change", () => {
    for (const edge of edges) {
      edge.isShown = [...edge.kinds].every((edgeKind) => getElement(`${edgeKind}-switch`)?.checked ?? true);
      for (const element of edge.elements) element.classList.toggle("omitted", !edge.isShown);
    }
    selectNode(selectedNode);
  });
}
