// Finds places in a whole document, and makes exact quotes of them.

/** A whole document. Labels count code points, as Python does, and `from` and `to` count JavaScript's units. */
class DocumentText {
  constructor(text) {
    this.text = text;
    const placesOf = (pattern) => Array.from(text.matchAll(pattern), (match) => match.index);
    this.pairs = placesOf(/[\ud800-\udbff]/g); // the characters that take two units
    this.pageEnds = placesOf(/\f/g);
  }

  toUnits(point) {
    return point + countWhile(this.pairs, (unit, before) => unit - before < point);
  }

  toPoints(unit) {
    return unit - countWhile(this.pairs, (each) => each < unit);
  }

  stretchOf(quote) {
    return { from: this.toUnits(quote.start), to: this.toUnits(quote.end) };
  }

  pageAt(unit) {
    return this.pageEnds.length ? 1 + countWhile(this.pageEnds, (end) => end < unit) : undefined;
  }

  lineAt(unit) {
    return 1 + occurrences(this.text.slice(0, unit), LINE_END);
  }

  /** Make a quote of a stretch, with whole characters and no white space at its edges. A blank one gives none. */
  quoteOf({ from, to }) {
    const isInsidePair = (unit) => /[\udc00-\udfff]/.test(this.text[unit] ?? "");
    if (isInsidePair(from)) from--;
    if (isInsidePair(to)) to++;
    while (from < to && SPACE.test(this.text[from])) from++;
    while (from < to && SPACE.test(this.text[to - 1])) to--;
    if (from >= to) return undefined;
    const text = this.text.slice(from, to);
    return { text, start: this.toPoints(from), end: this.toPoints(to), page: this.pageAt(from) };
  }

  /** Give a candidate the text and the page that its record leaves out. */
  completed(quote) {
    return quote.start === undefined ? quote : { ...quote, ...this.quoteOf(this.stretchOf(quote)) };
  }

  /** Return the quote with this hash and length, if it stands exactly once and plainly apart from its neighbours. */
  onlyQuote({ hash, length }) {
    const found = this.placesOfHash(hash, length);
    if (found.length !== 1) return undefined;
    const [from] = found;
    const to = from + length;
    // This is stricter than the rule of --labels, which knows more ways to write a number.
    const start = `${this.text.substring(from - 2, from)}|${this.text[from]}`;
    const end = `${this.text[to - 1]}|${this.text.substring(to, to + 2)}`;
    const joinsStart = /[\p{Ll}\p{Lu}\p{N}]\|.$|(\d.|[-−.])\|\d$/su.test(start);
    const joinsEnd = /^.\|[\p{Ll}\p{Lu}\p{N}]|^\d\|.\d/su.test(end);
    return joinsStart || joinsEnd ? undefined : this.quoteOf({ from, to });
  }

  /** Slide a window of this length along the text, and return where its hash is the wanted one. */
  placesOfHash(wanted, length) {
    let weightOfFirst = 1;
    for (let step = 1; step < length; step++) weightOfFirst = Math.imul(weightOfFirst, HASH_FACTOR);
    const places = [];
    let hash = hashOf(this.text.slice(0, length));
    for (let at = 0; at + length <= this.text.length; at++) {
      if (hash === wanted) places.push(at);
      const withoutFirst = hash - Math.imul(this.text.charCodeAt(at), weightOfFirst);
      hash = (Math.imul(withoutFirst, HASH_FACTOR) + this.text.charCodeAt(at + length)) | 0;
    }
    return places;
  }

  /** Return the stretches that match a search. */
  find(query) {
    const wanted = fold(query).trim();
    if (!wanted) return [];
    this.folded ??= this.foldedWithShifts();
    const { text, shifts } = this.folded;
    const original = (at) => at + shifts[countWhile(shifts, (each) => each.from <= at) - 1].by;
    const stretches = [];
    for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + wanted.length)) {
      stretches.push({ from: original(at), to: original(at + wanted.length) });
    }
    return stretches;
  }

  /** Fold the text, and note from which of its places on the original lies how much further. */
  foldedWithShifts() {
    const shifts = [{ from: 0, by: 0 }];
    const text = this.text.replace(TO_FOLD, (match, at) => {
      const folded = foldCharacter(match);
      if (folded.length !== match.length) {
        const by = shifts.at(-1).by + match.length - folded.length;
        shifts.push({ from: at + match.length - by, by });
      }
      return folded;
    });
    return { text: text.toLowerCase(), shifts };
  }
}
