// The list, with a card for each answer that shows it in its passage.

const PASSAGE_REACH = 200; // characters on each side of a mark
const GOLD_SHOWN = 3;

/** Widen a mark to the words around it. */
function passageAround(text, { from, to }) {
  const before = text.text.substring(from - PASSAGE_REACH, from);
  const after = text.text.substring(to, to + PASSAGE_REACH);
  const cutWord = before.length < from ? /^\S{0,30}\s|^\p{Cs}|^/u.exec(before)[0].length : 0;
  const cutLastWord = to + after.length < text.text.length ? /\s\S{0,30}$|\p{Cs}$|$/u.exec(after)[0].length : 0;
  return { from: from - before.length + cutWord, to: to + after.length - cutLastWord };
}

/** Draw a passage for each line's quote, or one for several that are close. */
function passages(sample, lines, text) {
  const marks = marksOf(lines, text);
  const stretches = [];
  for (const mark of marks.toSorted((one, other) => one.from - other.from)) {
    const { from, to } = passageAround(text, mark);
    const last = stretches.at(-1);
    if (last && from <= last.to) last.to = Math.max(last.to, to);
    else stretches.push({ from, to, line: text.lineAt(mark.from) });
  }
  return stretches.map((stretch) => {
    const words = element("div", { lang: sample.row.language }, paragraphs(text, stretch, marks));
    return element("div.line.passage", {}, element("small", {}, `line ${number(stretch.line)}`), words);
  });
}

/** Draw a stretch with a paragraph for each direction. */
function paragraphs(text, { from, to }, marks) {
  // Documents that were made of PDFs are often mostly blank lines.
  const withoutBlankLines = (node) => (typeof node === "string" ? node.replace(/\s*\n\s*/g, "\n") : node);
  const drawn = blocksOf(text.text.slice(from, to)).map((block) => {
    const nodes = markedNodes(text, from + block.from, from + block.to, marks);
    return element("p", { dir: block.direction }, nodes.map(withoutBlankLines));
  });
  if (from > 0) drawn[0].prepend("…");
  if (to < text.text.length) drawn.at(-1).append("…");
  return drawn;
}

function cardSection(sample, lines, text) {
  const drawn = lines.map((line) => element("div.line", {}, element("small", {}, line.name), lineText(sample, line)));
  return [...drawn, ...(text ? passages(sample, lines, text) : [])];
}

/** Fold further lines away, and draw them when they are opened. */
function foldedSection(sample, lines, noun, text) {
  const title = element("summary", {}, count(lines.length, noun));
  const ontoggle = ({ target }) => fill(target, title, target.open && cardSection(sample, lines, text));
  return lines.length && element("details", { ontoggle }, title);
}

class List {
  /** Draw the cards of `shown`. `heading` is "row" or "column" if the order brings those together. */
  constructor(parent, shown, { heading, onOpen, onAlone }) {
    this.shown = shown;
    this.heading = heading;
    this.cards = new Map();
    this.onOpen = onOpen;
    this.onAlone = onAlone;
    const list = element("div.list");
    fill(parent, list);
    this.lazy = new LazyItems(list, shown, {
      perGroup: 12,
      itemHeight: "16rem",
      draw: (...each) => this.item(...each),
    });
    this.lazy.drawFirst(1);
  }

  item(sample, position) {
    const card = element("article", { tabIndex: -1, sample });
    this.cards.set(sample, card);
    this.redraw(sample);
    const group = sample[this.heading];
    const beginsGroup = group && group !== this.shown[position - 1]?.[this.heading];
    return element("div", {}, beginsGroup && userText("h2", group.name, group.language), card);
  }

  redraw(sample) {
    const card = this.cards.get(sample);
    if (!card) return;
    const text = sample.row.loaded;
    if (!text) textOf(sample.row).then(() => this.redraw(sample));
    const gold = goldLines(sample);
    const isMissed = (file) => text && sample.answers[file].nearest && sample.answers[file].verdict !== "right";
    const nearest = [...sample.answers.keys()].filter(isMissed).map((file) => nearestLine(sample, file, text));
    const lines = [...labelLines(sample), ...answerLines(sample), ...nearest, ...gold.slice(0, GOLD_SHOWN)];
    const hadFocus = card.contains(document.activeElement);
    card.classList.toggle("is-checked", Boolean(labelOf(sample)));
    fill(
      card,
      this.cardHeader(sample),
      outdatedNote(sample),
      cardSection(sample, lines, text),
      foldedSection(sample, gold.slice(GOLD_SHOWN), "more gold answer", text),
      text && foldedSection(sample, otherLines(sample, text), "other answer", text),
      this.cardButtons(sample),
    );
    if (hadFocus) card.focus({ preventScroll: true });
  }

  cardHeader({ row, column, id, kept }) {
    const link = ({ name, language }, alone) => {
      const onclick = () => this.onAlone(alone);
      return Object.assign(userText("button.link", name, language), { onclick, title: "Show only its answers" });
    };
    const question = this.heading !== "column" && link(column, { question: column.name });
    const name = this.heading !== "row" && link(row, { document: row.name });
    const about = [
      question && name,
      row.samples.length < row.asked &&
        element("span", {}, `${row.samples.length} of its ${row.asked} answers are here`),
      element("span.id", {}, "id ", userText("bdi", id)),
      ...kept.map(([key, value]) => element("span", {}, userText("bdi", key), ": ", userText("bdi", value))),
    ];
    const title = question || name;
    return element("header", {}, element("h3", { dir: title.dir }, title), element("small.about", {}, about));
  }

  cardButtons(sample) {
    const answer = !labelOf(sample) && confirmable(sample);
    return element(
      "div.buttons",
      {},
      button("button", "Open the document", () => this.onOpen(sample)),
      answer && button("button", confirmName(sample), () => setLabel(sample, answer)),
    );
  }

  elementOf(sample) {
    if (this.shown.includes(sample)) this.lazy.elementAt(this.shown.indexOf(sample));
    return this.cards.get(sample);
  }

  drawn() {
    return [...this.cards.keys()];
  }

  focus(card) {
    card.focus({ preventScroll: true });
    card.parentElement.scrollIntoView({ block: "start" });
  }

  freeCorner() {
    return byId("scroller").getBoundingClientRect();
  }
}
