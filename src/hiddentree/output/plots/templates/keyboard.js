// Using the drawing by keyboard. It has two tab stops, however large it is: itself, and one node.
const PAN_STEP = 60; // Pixels.
const SIDEWAYS_PENALTY = 2; // An offset across the direction of an arrow key counts this many times.
const DIRECTION_BY_KEY = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NODE_STEP_BY_KEY = { PageUp: -1, PageDown: 1 };

const focusOverlay = addOverlay();
let tabStopNode = hubNode;

/** Return the nearest node from `node` in the direction of the unit vector, or else `node`. */
function findNodeInDirection(node, [directionX, directionY]) {
  const origin = getCenter(node.shape.getBBox());
  return findNearest(nodes, ({ shape }) => {
    const { x, y } = getCenter(shape.getBBox());
    const forwardOffset = (x - origin.x) * directionX + (y - origin.y) * directionY;
    const sidewaysOffset = Math.abs((x - origin.x) * directionY - (y - origin.y) * directionX);
    return forwardOffset > 1 ? forwardOffset + SIDEWAYS_PENALTY * sidewaysOffset : Infinity;
  }) ?? node;
}

/** Do what `key` means for the focused `node`, or for the drawing if none. Return whether it has a meaning. */
function handleDrawingKey({ key, shiftKey }, node) {
  const direction = DIRECTION_BY_KEY[key];
  if (direction && node && !shiftKey) findNodeInDirection(node, direction).shape.focus({ preventScroll: true });
  else if (direction) panView(-PAN_STEP * direction[0], -PAN_STEP * direction[1]);
  else if (node && key in NODE_STEP_BY_KEY) nodes.at((nodes.indexOf(node) + NODE_STEP_BY_KEY[key]) % nodes.length).shape.focus({ preventScroll: true });
  else if (node && (key === "Enter" || key === " ")) revealNode(node);
  else if (key === "+" || key === "=" || key === "-") zoomView(key === "-" ? 1 / ZOOM_FACTOR : ZOOM_FACTOR, node && getCenter(node.shape.getBoundingClientRect()));
  else if (key === "0") resetView();
  else return false;
  return true;
}

Object.assign(svg, { tabIndex: 0, role: "application", ariaLabel: "Drawing of the nodes and edges" });
svg.setAttribute("aria-describedby", "keyboard-help");
for (const node of nodes) {
  Object.assign(node.shape, { tabIndex: node === tabStopNode ? 0 : -1, role: "button", ariaLabel: node.name });
}

// In Chromium, a focus listener on an SVG element would make that element a tab stop.
const drawing = getElement("drawing");
drawing.addEventListener("focusin", ({ target }) => {
  const node = nodeByElement.get(target);
  if (!node) return;
  tabStopNode.shape.tabIndex = -1;
  tabStopNode = node;
  target.tabIndex = 0;
  if (!target.matches(":focus-visible")) return;
  focusOverlay.replaceChildren(createOutline(node, "focus-ring", 2 * OUTLINE_PADDING));
  if (view.width >= fullView.width) target.scrollIntoView({ block: "nearest" });
  if (!isElementVisible(target)) centerElements([target]);
  showTooltipBelow(target, formatNodeTooltip(node));
});
drawing.addEventListener("focusout", () => {
  focusOverlay.replaceChildren();
  hideTooltip();
});
drawing.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  hideTooltip();
  if (handleDrawingKey(event, nodeByElement.get(event.target))) event.preventDefault();
};
getElement("explorer").onkeydown = ({ key, target }) => {
  if (key === "Escape" && nodePanel.contains(target)) getElement("node-close").click();
  else if (key === "Escape") clearSelection();
  else if (key === "Enter" && target === searchInput) selectedNode?.shape.focus({ preventScroll: true });
};
