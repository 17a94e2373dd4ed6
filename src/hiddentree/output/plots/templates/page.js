// What every page of a result has: its data, tooltip, table of contents and copy buttons.
// The page's scripts are concatenated into one module. They insert users' text only as text nodes.
const TOOLTIP_OFFSET = 14; // Pixels from the pointer.
const TOOLTIP_MARGIN = 8; // Pixels from the edge of the window.

const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("page-data").textContent);
const tooltip = getElement("tooltip");

const clamp = (value, min, max) => Math.max(min, Math.min(value, max));
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Return `text` without case, accents or outer spaces, for matching. */
const normalizeText = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Show `text` beside the window position `point`, with a bold first line if `hasTitle`. */
function showTooltip(text, point, hasTitle = true) {
  Object.assign(tooltip, { textContent: text, hidden: false, className: hasTitle ? "titled" : "" });
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = point.y + TOOLTIP_OFFSET + tooltip.offsetHeight < clientHeight;
  const top = fitsBelow ? point.y + TOOLTIP_OFFSET : point.y - TOOLTIP_OFFSET - tooltip.offsetHeight;
  const maxLeft = clientWidth - tooltip.offsetWidth - TOOLTIP_MARGIN;
  tooltip.style.left = `${clamp(point.x + TOOLTIP_OFFSET, TOOLTIP_MARGIN, maxLeft)}px`;
  tooltip.style.top = `${Math.max(top, TOOLTIP_MARGIN)}px`;
}

/** Show `text` below `element`, once any scrolling to that element has hidden the tooltip. */
function showTooltipBelow(element, text, hasTitle) {
  requestAnimationFrame(() => {
    if (!element.matches(":hover, :focus")) return;
    const { left, bottom } = element.getBoundingClientRect();
    showTooltip(text, { x: left - TOOLTIP_OFFSET, y: bottom }, hasTitle);
  });
}

function hideTooltip() {
  tooltip.hidden = true;
}

for (const type of ["scroll", "pointerdown"]) addEventListener(type, hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip());
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));

for (const heading of document.querySelectorAll("h2[id]")) {
  getElement("contents")?.append(createElement("a", { href: `#${heading.id}` }, heading.textContent));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = async () => {
    const source = getElement(button.dataset.copy);
    try {
      await navigator.clipboard.writeText(source.innerText);
      showTooltipBelow(button, "Copied", false);
    } catch {
      getSelection().selectAllChildren(source); // The browser denies access to the clipboard.
      showTooltipBelow(button, "Selected: press Ctrl+C or ⌘C", false);
    }
  };
  button.onblur = hideTooltip;
}
