// One answer beside its whole document, where a person checks it.

const NUMBERED_CHOICES = 9;

/** List the candidates that no other line shows, from all files. */
function candidateLines(sample, text, shownLines) {
  const identity = (quote) => `${quote.start} ${quote.text}`;
  const shown = new Set(shownLines.filter((line) => line.quote).map((line) => identity(line.quote)));
  const candidates = sample.answers.flatMap((answer) => answer.candidates ?? []).map((quote) => text.completed(quote));
  const distinct = new Map(candidates.map((quote) => [identity(quote), quote]));
  const others = [...distinct.values()].filter((quote) => !shown.has(identity(quote)));
  return others.map((quote) => ({ kind: "candidate", name: "Candidate", quote }));
}

/** List all that a person may take as the label. */
function choiceLines(sample, text) {
  const files = [...sample.answers.keys()].filter((file) => sample.answers[file].nearest);
  const ofModel = [
    ...answerLines(sample),
    ...files.map((file) => nearestLine(sample, file, text)),
    ...otherLines(sample, text),
  ];
  const other = sample.otherLabel ? linesOf("candidate", "Other label", sample.otherLabel, "none") : [];
  return [...ofModel, ...other, ...candidateLines(sample, text, ofModel), ...goldLines(sample)];
}

class Reader {
  constructor() {
    this.search = new Search();
    this.width = innerWidth;
  }

  /** Show a sample. Its document is drawn anew only if it is another. */
  async open(sample) {
    this.wanted = sample;
    const text = await textOf(sample.row);
    if (this.wanted !== sample) return; // a quick key has asked for another since
    const { row, column } = sample;
    byId("overview").hidden = true;
    byId("reader").hidden = false;
    if (this.documentView?.text !== text) {
      this.documentView = new DocumentView(text, row.language);
      this.selection = new TextSelection(this.documentView);
    }
    this.sample = sample;
    this.pointedAt = undefined;
    this.selection.clear();
    this.search.run(text);
    fill(byId("reader-document"), userText("bdi", row.name, row.language));
    Object.assign(byId("reader-question"), {
      textContent: column.name,
      dir: directionOf(column.name),
      lang: row.language,
    });
    this.redraw();
    byId("panel").scrollTop = 0;
    const [first] = marksOf([...labelLines(sample), ...this.choices], text);
    if (first) this.pointAt(first);
    else if (text.text) this.documentView.reveal({ from: 0, to: 0 });
    if (!byId("reader-top").contains(document.activeElement)) byId("reader-question").focus();
  }

  close() {
    this.wanted = undefined;
    this.sample = undefined;
    byId("reader").hidden = true;
    byId("overview").hidden = false;
  }

  redraw() {
    const { sample } = this;
    const lines = choiceLines(sample, this.documentView.text);
    this.choices = lines.filter(({ quote }) => quote && isPlaced(quote));
    const hadFocus = byId("panel").contains(document.activeElement);
    const hint = "Select text in the document to use it as the answer.";
    fill(
      byId("panel-rows"),
      outdatedNote(sample),
      labelLines(sample).map((line) => this.drawLine(line, this.labelButtons(line.quote))),
      lines.map((line) => this.drawLine(line, this.choiceButtons(line))),
      canLabel(sample) && element("p.hint", {}, hint),
    );
    commandButton("confirm").textContent = confirmName(sample);
    commandButton("confirm").disabled = !confirmable(sample) || Boolean(labelOf(sample));
    commandButton("none").disabled = !canLabel(sample) || labelOf(sample)?.length === 0;
    commandButton("uncheck").disabled = !labelOf(sample);
    if (hadFocus) byId("reader-question").focus();
    this.drawMarks();
  }

  drawLine(line, buttons) {
    const words = lineText(this.sample, line);
    if (line.quote && isPlaced(line.quote)) {
      Object.assign(words, { tabIndex: 0, role: "button", title: "Show it in the document" });
      words.onclick = () => this.pointAt(this.documentView.text.stretchOf(line.quote));
    }
    const position = this.choices.indexOf(line);
    const key = 0 <= position && position < NUMBERED_CHOICES && element("kbd", {}, `${position + 1}`);
    const name = element("small.name", {}, key, line.name);
    return element(`div.choice.of-${line.kind}`, {}, name, element("div.buttons", {}, buttons), words);
  }

  labelButtons(quote) {
    const label = labelOf(this.sample);
    const remove = () =>
      setLabel(
        this.sample,
        label.filter((each) => each !== quote),
      );
    return label.length > 1 ? [button("button", "Remove", remove)] : [];
  }

  choiceButtons(line) {
    if (!this.choices.includes(line)) return [];
    return [
      button("button", "Use", () => this.take(line.quote, false), { title: "Use it as the answer" }),
      button("button", "Add", () => this.take(line.quote, true), { title: "Add it as another quote" }),
    ];
  }

  /** Make a quote the label, or add it to the label. */
  take(quote, isAdded) {
    if (!quote || this.wanted !== this.sample) return; // the next answer is about to be shown
    this.selection.clear();
    if (isAdded) addQuote(this.sample, quote);
    else setLabel(this.sample, [quote]);
    this.pointAt(this.documentView.text.stretchOf(quote), false);
  }

  drawMarks() {
    const { sample, documentView } = this;
    const marks = marksOf([...labelLines(sample), ...answerLines(sample), ...goldLines(sample)], documentView.text);
    const pointedAt = this.pointedAt ? [{ ...this.pointedAt, kind: "pointed-at" }] : [];
    documentView.setMarks([...marks, ...pointedAt, ...this.search.marks()]);
    byId("matches").textContent = this.search.describe();
  }

  pointAt(stretch, always = true) {
    this.pointedAt = stretch;
    this.drawMarks();
    this.documentView.reveal(stretch, always);
  }

  /** Keep the marked answer in view when the lines break anew, as when a phone is turned. */
  followWidth() {
    const hasChanged = this.width !== innerWidth;
    this.width = innerWidth;
    if (hasChanged && this.sample && this.pointedAt) this.documentView.reveal(this.pointedAt, false);
  }

  searchAnew() {
    const from = this.search.current()?.from ?? this.documentView.firstInView();
    this.search.run(this.documentView.text);
    this.goToMatch(1, from);
  }

  goToMatch(by, from = this.documentView.firstInView()) {
    this.search.step(by, from);
    this.selection.clear();
    this.drawMarks();
    if (this.search.current()) this.documentView.reveal(this.search.current(), false);
  }

  /** Give the keys to the text, and select the current match, or else the quote that was shown last. */
  enterText() {
    byId("text").focus();
    const { documentView, selection } = this;
    if (!documentView.blocks.length) return;
    selection.select(this.search.current() ?? this.pointedAt ?? selection.wordNear(documentView.firstInView(), true));
  }
}
