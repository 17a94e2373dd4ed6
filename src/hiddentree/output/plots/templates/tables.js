// Tables of pairs that filter and sort. Rows are omitted only on screen, so a print has all of them.
const INITIAL_ROW_COUNT = 30;
const INITIAL_CARD_COUNT = 10;
// The keys of the columns that a narrow table omits, one group at a time, the least used first.
const OPTIONAL_KEY_GROUPS = [["n"], ["trend"], ["unit"], ["rival", "rival_support"], ["in_tree"], ["alternative"]];

const compareText = new Intl.Collator(undefined, { numeric: true }).compare;
const parseNumber = (text) => parseFloat(text.replace(/[,<]/g, "").replace(/^[+−]$/, (sign) => (sign === "+" ? 1 : -1)));

class PairTable {
  /** Make the table in `container`, from the macro `render_pair_table`, interactive. */
  constructor(container) {
    this.container = container;
    this.headers = [...container.querySelectorAll("th")];
    this.keys = this.headers.map((header) => header.dataset.key);
    this.headings = this.headers.map((header) => header.textContent);
    this.rows = Array.from(container.querySelectorAll("tbody tr"), (element) => ({
      element,
      index: Number(element.dataset.index),
      texts: Array.from(element.cells, (cell) => cell.textContent),
    }));
    this.showAllButton = container.querySelector(".show-all");
    this.showAllButton.onclick = () => {
      const isExpanded = container.classList.toggle("expanded");
      this.showRows();
      if (!isExpanded) this.showAllButton.scrollIntoView({ block: "nearest" });
    };
    this.columnSwitch = container.querySelector(".column-switch input");
    this.columnSwitch.onchange = () => this.selectLayout();
    container.oninput = () => this.showRows();
    this.headers.forEach((header, columnIndex) => {
      const button = header.firstElementChild;
      const definition = getElement(button.getAttribute("aria-describedby"))?.textContent;
      header.onclick = () => this.sortRows(columnIndex);
      if (definition) button.onpointerenter = button.onfocus = () => showTooltipBelow(button, definition, false);
      button.onpointerleave = button.onblur = hideTooltip;
    });
    container.classList.add("interactive");
    this.selectLayout();
    let windowWidth = innerWidth;
    addEventListener("resize", () => {
      if (windowWidth !== innerWidth && !matchMedia("print").matches) this.selectLayout();
      windowWidth = innerWidth;
    });
  }

  /** Omit optional columns until the table fits the page. If it does not, or the user asks for them, show a card for each row. */
  selectLayout() {
    const scrollable = this.container.querySelector(".scrollable");
    const isTooWide = () => scrollable.scrollWidth > scrollable.clientWidth;
    this.container.classList.remove("cards");
    this.omittedKeys = [];
    this.showRows();
    for (const keys of OPTIONAL_KEY_GROUPS) {
      if (!isTooWide()) break;
      this.omittedKeys.push(...keys);
      this.showRows();
    }
    const omittedHeadings = this.headings.filter((_, columnIndex) => this.omittedKeys.includes(this.keys[columnIndex]));
    const label = this.columnSwitch.parentElement;
    label.hidden = isTooWide() || !omittedHeadings.length;
    label.lastElementChild.textContent = `Also show: ${omittedHeadings.join(", ")}`;
    if (isTooWide() || (!label.hidden && this.columnSwitch.checked)) {
      this.container.classList.add("cards");
      this.omittedKeys = [];
      this.showRows();
    }
  }

  /** Return the rows that pass the filters. A node's whole name matches only that node's rows. */
  filterRows() {
    const query = normalizeText(this.container.querySelector("[type=search]")?.value ?? "");
    const minStrength = this.container.querySelector("[type=number]")?.valueAsNumber;
    let rows = this.rows;
    if (query) {
      for (const row of rows) row.normalizedTexts ??= row.texts.map(normalizeText);
      const nodeRows = rows.filter((row) => row.normalizedTexts.slice(0, 2).includes(query));
      rows = nodeRows.length ? nodeRows : rows.filter((row) => row.normalizedTexts.some((text) => text.includes(query)));
    }
    const strengthIndex = this.keys.indexOf("strength");
    return minStrength ? rows.filter((row) => Math.abs(parseNumber(row.texts[strengthIndex])) >= minStrength) : rows;
  }

  /** Show the first of the rows that pass the filters, or all of them if the table is expanded. */
  showRows() {
    const { classList } = this.container;
    const matchingRows = this.filterRows();
    const initialCount = classList.contains("cards") ? INITIAL_CARD_COUNT : INITIAL_ROW_COUNT;
    const shownRows = new Set(classList.contains("expanded") ? matchingRows : matchingRows.slice(0, initialCount));
    for (const row of this.rows) row.element.classList.toggle("omitted", !shownRows.has(row));
    this.headers.forEach((header, columnIndex) => {
      const isOmitted = this.omittedKeys.includes(this.keys[columnIndex]);
      for (const cell of [header, ...Array.from(shownRows, (row) => row.element.cells[columnIndex])]) {
        cell.classList.toggle("omitted", isOmitted);
        if (classList.contains("cards")) cell.dataset.heading = this.headings[columnIndex];
      }
    });
    this.showAllButton.hidden = matchingRows.length <= initialCount;
    this.showAllButton.textContent = classList.contains("expanded")
      ? `Show only the first ${initialCount}`
      : `Show all ${formatCount(matchingRows.length, "row")}`;
    const matchText = matchingRows.length < this.rows.length ? `${matchingRows.length.toLocaleString("en")} of ` : "";
    this.container.querySelector("[role=status]")?.replaceChildren(matchText + formatCount(this.rows.length, "row"));
  }

  /** Sort by the column at `columnIndex`, in reverse if it is already sorted. Empty cells come last. */
  sortRows(columnIndex) {
    const header = this.headers[columnIndex];
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    const compare = header.matches(".text") ? compareText : (first, second) => parseNumber(first) - parseNumber(second);
    this.rows.sort((firstRow, secondRow) => {
      const [first, second] = [firstRow.texts[columnIndex], secondRow.texts[columnIndex]];
      return first && second ? direction * compare(first, second) : !first - !second;
    });
    for (const otherHeader of this.headers) otherHeader.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    const body = this.container.querySelector("tbody");
    body.replaceChildren();
    for (const { element } of this.rows) body.append(element);
    this.showRows();
  }
}

const tableById = new Map(Array.from(document.querySelectorAll(".pairs"), (container) => [container.id, new PairTable(container)]));
