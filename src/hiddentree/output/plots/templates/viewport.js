// Zooming and panning the drawing. A plain wheel or one finger is left to scroll the page.
const ZOOM_FACTOR = 1.6;
const MAX_WHEEL_ZOOM_FACTOR = 1.25;
const WHEEL_PIXELS_PER_E_FOLD = 100; // A trackpad's pinch arrives as a wheel event at this scale.
const MAX_PIXELS_PER_UNIT = 8;
const MAX_OVERVIEW_PIXELS_PER_UNIT = 2;
const READING_PIXELS_PER_UNIT = 1.5; // Names of 9 units then have 13.5 pixels.
const MIN_LEGIBLE_PIXELS_PER_UNIT = 1;
const MIN_DRAG_DISTANCE = 4; // Pixels. A shorter movement is a click.

const svg = getElement("drawing").querySelector("svg");
const fullView = DOMRect.fromRect(svg.viewBox.baseVal);
let view = fullView;

const getCenter = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
const computeDistance = (first, second) => Math.hypot(first.x - second.x, first.y - second.y);
const getPixelsPerUnit = () => svg.getScreenCTM().a;

/** Return the window position `point`, such as a pointer event, in SVG units. */
const toSvgPoint = (point) => new DOMPoint(point.x, point.y).matrixTransform(svg.getScreenCTM().inverse());

/** Show the rectangle `newView`, moved if necessary so that it overlaps the drawing. */
function setView({ x, y, width, height }) {
  view = { x: clamp(x, -0.9 * width, fullView.width - 0.1 * width), y: clamp(y, -0.9 * height, fullView.height - 0.1 * height), width, height };
  svg.setAttribute("viewBox", `${view.x} ${view.y} ${width} ${height}`);
}

/** Magnify the view by `factor`, keeping the window position `anchor` fixed. */
function zoomView(factor, anchor = getCenter(getVisibleArea())) {
  const scale = Math.max(1 / factor, getPixelsPerUnit() / MAX_PIXELS_PER_UNIT);
  if (view.width * scale >= fullView.width) return setView(fullView);
  const { x, y } = toSvgPoint(anchor);
  setView({ x: x + (view.x - x) * scale, y: y + (view.y - y) * scale, width: view.width * scale, height: view.height * scale });
}

/** Move the drawing by `deltaX` and `deltaY` pixels. */
function panView(deltaX, deltaY) {
  const pixelsPerUnit = getPixelsPerUnit();
  setView({ ...view, x: view.x - deltaX / pixelsPerUnit, y: view.y - deltaY / pixelsPerUnit });
}

/** Return the part of the drawing's frame that is in the window, and not behind the node panel. */
function getVisibleArea() {
  const frame = svg.getBoundingClientRect();
  const panel = getElement("node-panel").getBoundingClientRect();
  const right = panel.width && panel.top < frame.bottom ? panel.left : frame.right;
  const top = Math.max(frame.top, 0);
  const height = Math.min(frame.bottom, innerHeight) - top;
  return height > 0 ? new DOMRect(frame.left, top, right - frame.left, height) : frame;
}

/** Return the smallest rectangle of the window that holds all of `elements`. */
function getBounds(elements) {
  const boxes = elements.map((element) => element.getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...boxes.map((box) => box[side])));
  return new DOMRect(left, top, right - left, bottom - top);
}

/** Pan the center of `elements` to the center of the visible area. */
function centerElements(elements) {
  const source = getCenter(getBounds(elements));
  const target = getCenter(getVisibleArea());
  panView(target.x - source.x, target.y - source.y);
}

function isElementVisible(element) {
  const box = element.getBoundingClientRect();
  const area = getVisibleArea();
  return box.left >= area.left && box.right <= area.right && box.top >= area.top && box.bottom <= area.bottom;
}

// A small drawing is enlarged only so far, and a tall one is not shrunk until it is illegible.
svg.style.setProperty(
  "--max-height",
  `clamp(${MIN_LEGIBLE_PIXELS_PER_UNIT * fullView.height}px, 85vh, ${MAX_OVERVIEW_PIXELS_PER_UNIT * fullView.height}px)`,
);
getElement("zoom-in").onclick = () => zoomView(ZOOM_FACTOR);
getElement("zoom-out").onclick = () => zoomView(1 / ZOOM_FACTOR);
svg.ondblclick = (event) => zoomView(event.shiftKey ? 1 / ZOOM_FACTOR : ZOOM_FACTOR, event);
svg.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoomView(clamp(Math.exp(-event.deltaY / WHEEL_PIXELS_PER_E_FOLD), 1 / MAX_WHEEL_ZOOM_FACTOR, MAX_WHEEL_ZOOM_FACTOR), event);
}, { passive: false });
svg.addEventListener("touchmove", (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });
addEventListener("beforeprint", () => svg.setAttribute("viewBox", `0 0 ${fullView.width} ${fullView.height}`));
addEventListener("afterprint", () => setView(view));

// A mouse pans, and two fingers pan and zoom. One finger pans a magnified drawing sideways.
const lastEventByPointer = new Map();
let hasDragged = false;
svg.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  lastEventByPointer.set(event.pointerId, event);
  hasDragged = false;
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => lastEventByPointer.delete(event.pointerId));
}
addEventListener("pointermove", (event) => {
  const lastEvent = lastEventByPointer.get(event.pointerId);
  if (!lastEvent || (!hasDragged && computeDistance(event, lastEvent) < MIN_DRAG_DISTANCE)) return;
  hasDragged = true;
  const otherEvent = [...lastEventByPointer.values()].find((candidate) => candidate !== lastEvent);
  const [deltaX, deltaY] = [event.x - lastEvent.x, event.y - lastEvent.y];
  if (otherEvent) {
    const midpoint = { x: (event.x + otherEvent.x) / 2, y: (event.y + otherEvent.y) / 2 };
    panView(deltaX / 2, deltaY / 2);
    zoomView(computeDistance(event, otherEvent) / computeDistance(lastEvent, otherEvent) || 1, midpoint);
  } else if (event.pointerType === "mouse") {
    panView(deltaX, deltaY);
  } else if (view.width < fullView.width && Math.abs(deltaX) > Math.abs(deltaY)) {
    panView(deltaX, 0);
  }
  lastEventByPointer.set(event.pointerId, event);
});
