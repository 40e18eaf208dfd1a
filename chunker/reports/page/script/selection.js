// The text that a person has selected in the document, by mouse, touch or keys.

const ARROW_MOVES = {
  ArrowLeft: ["left", "word"],
  ArrowRight: ["right", "word"],
  ArrowUp: ["backward", "line"],
  ArrowDown: ["forward", "line"],
};
const WORD_REACH = 200; // no word is looked for further away than this

class TextSelection {
  constructor(view) {
    this.view = view;
    this.set(undefined);
  }

  set(quote) {
    this.quote = quote;
    byId("selected").hidden = !quote;
    if (quote) fill(byId("selected-text"), userText("bdi", shortened(quote.text, 200)));
  }

  clear() {
    if (byId("text").contains(getSelection().anchorNode)) getSelection().removeAllRanges();
    this.set(undefined);
  }

  /** Follow the browser's selection. One that ends elsewhere is kept, since a tap on a button may end it. */
  update() {
    const selection = getSelection();
    if (!byId("text").contains(selection.anchorNode)) return;
    const ends = [
      this.view.unitAt(selection.anchorNode, selection.anchorOffset),
      this.view.unitAt(selection.focusNode, selection.focusOffset),
    ];
    this.set(this.view.text.quoteOf({ from: Math.min(...ends), to: Math.max(...ends) }));
  }

  select(stretch) {
    if (!stretch) return;
    getSelection().setBaseAndExtent(...this.view.pointAt(stretch.from), ...this.view.pointAt(stretch.to));
    this.view.reveal(stretch, false);
    this.update();
  }

  /** Return the first word that ends after a unit, or the last that begins before it. */
  wordNear(unit, isForward) {
    const low = Math.max(unit - WORD_REACH, 0);
    const parts = new Intl.Segmenter(undefined, { granularity: "word" }).segment(
      this.view.text.text.slice(low, unit + WORD_REACH),
    );
    const words = [...parts].filter(({ segment }) => segment.trim());
    const stretches = words.map(({ segment, index }) => ({ from: low + index, to: low + index + segment.length }));
    return isForward ? stretches.find((word) => word.to > unit) : stretches.findLast((word) => word.from < unit);
  }

  /** Move the selection to another word or, with Shift, move its end. */
  moveByArrow({ key, shiftKey, altKey }) {
    const selection = getSelection();
    if (!this.quote || !byId("text").contains(selection.anchorNode)) {
      return this.select(this.wordNear(this.view.firstInView(), true));
    }
    const [direction, step] = ARROW_MOVES[key];
    const { from, to } = this.view.text.stretchOf(this.quote);
    const isRightToLeft = this.view.blocks[this.view.blockNumberAt(from)].direction === "rtl";
    const isForward = direction === "forward" || direction === (isRightToLeft ? "left" : "right");
    const focusUnit = () => this.view.unitAt(selection.focusNode, selection.focusOffset);
    if (!shiftKey) {
      // Only the browser knows where its lines break.
      if (step === "line") selection.modify("move", direction, "line");
      return this.select(
        step === "line" ? this.wordNear(focusUnit(), true) : this.wordNear(isForward ? to : from, isForward),
      );
    }
    if (step === "line") selection.modify("extend", direction, "line");
    if (altKey && step !== "line") selection.modify("extend", isForward ? "forward" : "backward", "character");
    else this.extendByWord(focusUnit(), isForward); // also after a line, which may end inside a word
    this.view.reveal({ from: focusUnit(), to: focusUnit() }, false);
    this.update();
  }

  extendByWord(unit, isForward) {
    const word = this.wordNear(unit, isForward);
    if (word) getSelection().extend(...this.view.pointAt(isForward ? word.to : word.from));
  }
}
