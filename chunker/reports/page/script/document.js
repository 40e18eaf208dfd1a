// Draws a whole document as blocks of lines, so that the browser lays out only those near the window.

const BLOCK_LENGTH = 2000;
const LAID_OUT_AROUND = 8000; // characters, so that nothing near a mark changes its height after the scroll
// A line with its end, or a part of a very long one.
const LINE = /[^\r\n\f]{0,20000}(?:\r\n?|[\n\f]|$)|[^]{1,20000} |[^]{1,20000}/gu;

/** Split a text where a page ends, where its direction changes, and where a block has grown long. */
function blocksOf(text) {
  const hasRightToLeft = text.search(RIGHT_TO_LEFT) >= 0;
  const blocks = [];
  for (const { 0: line, index } of text.matchAll(LINE)) {
    if (!line) continue;
    const last = blocks.at(-1);
    const hasLetters = hasRightToLeft && /\p{L}/u.test(line);
    const direction = hasLetters ? directionOf(line) : (last?.direction ?? "ltr");
    const beginsPage = !last || text[index - 1] === "\f";
    if (beginsPage || direction !== last.direction || last.to - last.from > BLOCK_LENGTH) {
      blocks.push({ from: index, direction, beginsPage });
    }
    blocks.at(-1).to = index + line.length;
  }
  return blocks;
}

class DocumentView {
  constructor(text, language) {
    this.text = text;
    this.blocks = blocksOf(text.text);
    const all = element("div", { lang: language });
    for (const block of this.blocks) {
      block.element = element("p.block", { dir: block.direction });
      block.element.style.containIntrinsicHeight = `auto ${Math.ceil((block.to - block.from) / 45)}em`;
      const page = block.beginsPage && text.pageAt(block.from);
      if (page) block.element.dataset.page = `page ${page} of ${this.lastPage()}`;
      all.append(block.element);
    }
    fill(byId("text"), all);
  }

  lastPage() {
    return this.text.pageAt(this.blocks.at(-1).from);
  }

  blockNumberAt(unit) {
    return Math.max(countWhile(this.blocks, (block) => block.from <= unit) - 1, 0);
  }

  blocksBetween(from, to) {
    return this.blocks.slice(this.blockNumberAt(from), this.blockNumberAt(to) + 1);
  }

  /** Draw the blocks whose marks have changed. */
  setMarks(marks) {
    const ofBlock = new Map(this.blocks.map((block) => [block, []]));
    for (const mark of marks) {
      for (const block of this.blocksBetween(mark.from, mark.to)) ofBlock.get(block).push(mark);
    }
    for (const [block, own] of ofBlock) {
      const described = JSON.stringify(own);
      if (described !== block.marks) fill(block.element, markedNodes(this.text, block.from, block.to, own));
      block.marks = described;
    }
  }

  /** Return the text node and the offset in it at which a unit lies. */
  pointAt(unit) {
    const block = this.blocks[this.blockNumberAt(unit)];
    const nodes = document.createTreeWalker(block.element, NodeFilter.SHOW_TEXT);
    let offset = unit - block.from;
    while (nodes.nextNode() && offset > nodes.currentNode.length) offset -= nodes.currentNode.length;
    return [nodes.currentNode, offset];
  }

  /** Return the unit at a point of the page. A point outside the text counts as its nearest end. */
  unitAt(node, offset) {
    const range = new Range();
    range.setStart(node, offset);
    range.collapse(true);
    const block = this.blocks[countWhile(this.blocks, (each) => range.comparePoint(each.element, 0) <= 0) - 1];
    if (!block?.element.contains(node)) return block?.to ?? 0;
    range.setStart(block.element, 0);
    return block.from + range.toString().length;
  }

  rangeOf({ from, to }) {
    const range = new Range();
    range.setStart(...this.pointAt(from));
    range.setEnd(...this.pointAt(to));
    return range;
  }

  /** Scroll until a stretch begins a third of the way down, unless it is in view and `always` is false. */
  reveal(stretch, always = true) {
    for (const block of this.blocksBetween(stretch.from - LAID_OUT_AROUND, stretch.from + LAID_OUT_AROUND)) {
      block.element.classList.add("is-near");
    }
    const pane = byId("text").getBoundingClientRect();
    const { top, bottom } = this.rangeOf(stretch).getBoundingClientRect();
    const isInView = pane.top <= top && bottom <= pane.bottom - pane.height / 4;
    if (always || !isInView) byId("text").scrollTop += top - pane.top - pane.height / 3;
  }

  /** Return where the first line in view begins. */
  firstInView() {
    const { top } = byId("text").getBoundingClientRect();
    const isAbove = (drawn) => drawn.getBoundingClientRect().top < top;
    const block = this.blocks[Math.max(countWhile(this.blocks, (each) => isAbove(each.element)) - 1, 0)];
    const words = Array.from(
      this.text.text.slice(block.from, block.to).matchAll(/\S/g),
      (each) => block.from + each.index,
    );
    return words[countWhile(words, (from) => isAbove(this.rangeOf({ from, to: from + 1 })))] ?? block.to;
  }
}
