// Tooltips and clicks. An edge is found by its distance from the pointer, since among many edges
// the areas that are wide enough to hit would cover each other.
const MAX_MOUSE_DISTANCE = 7; // Pixels.
const MAX_TOUCH_DISTANCE = 16; // Pixels.

const pointerOverlay = addOverlay();
const nodeByElement = new Map(nodes.flatMap((node) => node.elements.map((element) => [element, node])));
const edgeByMark = new Map(edges.flatMap((edge) => edge.elements.slice(1).map((element) => [element, edge])));
let pointedItem = null;

/** Return the distance from `point` to the polyline of `edge`, in SVG units. */
function computeEdgeDistance(edge, point) {
  const coordinates = (edge.coordinates ??= edge.curve.getAttribute("d")?.match(/-?[\d.]+/g).map(Number) ?? []);
  let minSquaredDistance = Infinity;
  for (let index = 2; index < coordinates.length; index += 2) {
    const offsetX = point.x - coordinates[index - 2];
    const offsetY = point.y - coordinates[index - 1];
    const segmentX = coordinates[index] - coordinates[index - 2];
    const segmentY = coordinates[index + 1] - coordinates[index - 1];
    const fraction = clamp((offsetX * segmentX + offsetY * segmentY) / (segmentX ** 2 + segmentY ** 2) || 0, 0, 1);
    minSquaredDistance = Math.min(minSquaredDistance, (offsetX - fraction * segmentX) ** 2 + (offsetY - fraction * segmentY) ** 2);
  }
  return Math.sqrt(minSquaredDistance);
}

/** Return the first of `items` with the least `getDistance`, if that is under `maxDistance`. */
function findNearest(items, getDistance, maxDistance = Infinity) {
  let nearestItem;
  for (const item of items) {
    const distance = getDistance(item);
    if (distance < maxDistance) [nearestItem, maxDistance] = [item, distance];
  }
  return nearestItem;
}

/** Return the node or edge at the pointer `event`: a node, else a mark or label, else the nearest curve. */
function findPointedItem(event) {
  const elements = document.elementsFromPoint(event.x, event.y).flatMap((element) => [element, element.closest("g[id]")]);
  const node = elements.map((element) => nodeByElement.get(element)).find(Boolean);
  if (node) return node;
  const marks = elements.filter((element) => edgeByMark.has(element));
  const mark = findNearest(marks, (element) => computeDistance(getCenter(element.getBoundingClientRect()), event));
  if (mark) return edgeByMark.get(mark);
  const point = toSvgPoint(event);
  const maxDistance = (event.pointerType === "mouse" ? MAX_MOUSE_DISTANCE : MAX_TOUCH_DISTANCE) / getPixelsPerUnit();
  const findEdge = (candidates) => findNearest(candidates.filter((edge) => edge.isShown), (edge) => computeEdgeDistance(edge, point), maxDistance);
  return findEdge(selectedNode?.edges ?? []) ?? findEdge(edges);
}

/** Show the tooltip of the node or edge `item` at `event`, and trace an edge. No `item` clears both. */
function showPointedItem(item, event) {
  if (item !== pointedItem) {
    pointedItem = item;
    svg.classList.toggle("pointing", Boolean(item));
    pointerOverlay.replaceChildren();
    for (const shape of item?.curve ? [item.curve, ...item.marks] : []) {
      pointerOverlay.append(createSvgElement("path", { class: "pointed-edge", d: shape.getAttribute("d") }));
    }
  }
  if (item) showTooltip(item.curve ? formatEdgeTooltip(item) : formatNodeTooltip(item), event);
  else hideTooltip();
}

svg.onpointermove = (event) => showPointedItem(event.buttons ? null : findPointedItem(event), event);
svg.onpointerleave = (event) => event.pointerType === "mouse" && showPointedItem(null);
svg.onpointerup = (event) => {
  if (hasDragged || event.button) return;
  const item = findPointedItem(event);
  showPointedItem(item, event);
  if (item?.curve) return;
  selectNode(item ?? null);
  if (item && !isElementVisible(item.shape)) centerElements([item.shape]); // The panel covers it.
};
