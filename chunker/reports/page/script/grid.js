// The grid, with a row for each document and a column for each question.

const CELLS_DRAWN_AT_ONCE = 2500; // so many are quick to draw, and the browser's own search finds them
const CELL_CHARACTERS = 120;
const ARROW_STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function cellText(sample, { kind, name, quote, instead, other }, isOneOfTwo) {
  const text = quote ? shortened(quote.text, isOneOfTwo ? CELL_CHARACTERS / 3 : CELL_CHARACTERS, other) : instead;
  const words = userText(quote ? "span.words" : "i.words", text, sample.row.language);
  if (isOneOfTwo) words.prepend(element(`mark.${kind}`, {}, name), " ");
  return words;
}

function cellFacts(sample, showsTwo) {
  const label = labelOf(sample);
  const [answer] = sample.answers;
  const quotes = label ?? answer.quotes ?? [];
  const more = Math.max(quotes.length - 1, 0) + (label ? 0 : (answer.others?.length ?? 0));
  const verdicts =
    sample.problem || !isJudged(sample, undefined) ? [] : sample.answers.slice(0, showsTwo ? 2 : 1).map(verdictMark);
  const isSaidAlready = hasTwoFiles || answer.verdict === "partly_read";
  const ofModel = [
    isOutdated(sample) && element("span.verdict.partly_right", {}, "outdated label"),
    ...verdicts,
    answer.note && !isSaidAlready && element("span.verdict.partly_read", { title: answer.note }, "partly read"),
    quotes.length && !isPlaced(quotes[0]) && element("span.verdict.no_quote", {}, "not a quote"),
    !hasTwoFiles && answer.probability !== undefined && element("span", {}, percent(answer.probability)),
  ];
  const ofLabel = [labelMark(sample), sample.row.has_scans && element("span.verdict.partly_read", {}, "partly read")];
  const page = quotes[0]?.page && element("span", {}, `page ${quotes[0].page}`);
  return element("small.facts", {}, label ? ofLabel : ofModel, page, more && element("span", {}, `+${more} more`));
}

function drawCell(cell, sample) {
  const lines = labelOf(sample) ? labelLines(sample) : answerLines(sample);
  const firstOfEach = lines.filter((line, position) => line.kind !== lines[position - 1]?.kind);
  const differ = new Set(firstOfEach.map((line) => line.quote?.text ?? line.instead)).size === 2;
  const shown = differ ? firstOfEach : firstOfEach.slice(0, 1);
  cell.classList.toggle("is-checked", Boolean(labelOf(sample)));
  cell.classList.toggle("has-two", differ);
  fill(
    cell,
    shown.map((line) => cellText(sample, line, differ)),
    cellFacts(sample, differ),
  );
}

class Grid {
  /** Draw the rows and columns that have one of `shown`. Their other cells are there too, but faint. */
  constructor(parent, shown, { onOpen, onAlone }) {
    this.shown = new Set(shown);
    this.rows = [...new Set(shown.map((sample) => sample.row))];
    const used = new Set(shown.map((sample) => sample.column));
    this.columns = columns.filter((column) => used.has(column));
    this.cells = new Map();
    this.onOpen = onOpen;
    this.onAlone = onAlone;

    const headers = this.columns.map((column) => this.header("columnheader", column, { question: column.name }));
    const corner = element("div.corner", { role: "columnheader", tabIndex: 0 }, count(this.rows.length, "document"));
    this.head = element("div.row.head", { role: "row", position: -1 }, corner, headers);
    const grid = element("div.grid", { role: "grid", ariaRowCount: this.rows.length + 1 }, this.head);
    grid.style.setProperty("--columns", this.columns.length);
    grid.onkeydown = (event) => this.moveByArrow(event);
    fill(parent, grid);
    this.lazy = new LazyItems(grid, this.rows, {
      perGroup: Math.ceil(200 / this.columns.length),
      itemHeight: "var(--row-height)",
      draw: (row, position) => this.drawRow(row, position),
    });
    this.lazy.drawFirst(shown.length <= CELLS_DRAWN_AT_ONCE ? CELLS_DRAWN_AT_ONCE / this.columns.length : 1);
  }

  header(role, { name, shortName, language }, alone) {
    const properties = { role, tabIndex: -1, title: name, onclick: () => this.onAlone(alone) };
    return element("div.header", properties, userText("span.words", shortName, language));
  }

  drawRow(row, position) {
    const byColumn = new Map(row.samples.map((sample) => [sample.column, sample]));
    const cells = this.columns.map((column) => this.cell(byColumn.get(column)));
    const header = this.header("rowheader", row, { document: row.name });
    return element("div.row", { role: "row", ariaRowIndex: position + 2, position }, header, cells);
  }

  cell(sample) {
    const properties = { role: "gridcell", tabIndex: -1 };
    if (!sample) return element("div.cell.not-asked", { ...properties, title: "not asked of this document" });
    const cell = element("div.cell", { ...properties, sample, onclick: () => this.onOpen(sample) });
    cell.classList.toggle("is-faint", !this.shown.has(sample));
    this.cells.set(sample, cell);
    drawCell(cell, sample);
    return cell;
  }

  redraw(sample) {
    if (this.cells.has(sample)) drawCell(this.cells.get(sample), sample);
  }

  elementOf(sample) {
    if (this.rows.includes(sample.row)) this.lazy.elementAt(this.rows.indexOf(sample.row));
    return this.cells.get(sample);
  }

  drawn() {
    return [...this.cells.keys()].filter((sample) => this.shown.has(sample));
  }

  focus(cell) {
    cell.focus({ preventScroll: true });
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** Return where the part of the window begins that the headers leave free. */
  freeCorner() {
    const { right, bottom } = this.head.firstChild.getBoundingClientRect();
    return { left: right, top: bottom };
  }

  moveByArrow(event) {
    if (!(event.key in ARROW_STEPS) || event.altKey) return;
    event.preventDefault();
    const [down, right] = ARROW_STEPS[event.key];
    const row = event.target.parentElement;
    const position = Math.min(Math.max(row.position + down, -1), this.rows.length - 1);
    const nextRow = position < 0 ? this.head : this.lazy.elementAt(position);
    const next = nextRow.children[[...row.children].indexOf(event.target) + right];
    if (next) this.focus(next);
  }
}
