// The search in the open document.

const MATCHES_MARKED = 500; // on each side of the current one

class Search {
  constructor() {
    this.matches = [];
    this.position = -1;
  }

  /** Search a text for what the field holds. No match is the current one yet. */
  run(text) {
    this.matches = text.find(byId("search").value);
    this.position = -1;
  }

  /** Make the next or the previous match the current one. The first step starts at the unit `from`. */
  step(by, from) {
    if (!this.matches.length) return;
    const before = countWhile(this.matches, (match) => match.from < from);
    const position = this.position < 0 ? before + Math.min(by, 0) : this.position + by;
    this.position = (position + this.matches.length) % this.matches.length;
  }

  current() {
    return this.matches[this.position];
  }

  marks() {
    const near = this.matches.slice(Math.max(this.position - MATCHES_MARKED, 0), this.position + MATCHES_MARKED);
    return near.map((match) => ({ ...match, kind: match === this.current() ? "match.current" : "match" }));
  }

  describe() {
    if (!byId("search").value.trim()) return "";
    return this.current()
      ? `${number(this.position + 1)} of ${number(this.matches.length)}`
      : `${number(this.matches.length)} found`;
  }
}
