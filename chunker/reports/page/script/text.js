// Works on texts: their direction, and how they are compared and shortened.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/g;
// What Python or JavaScript takes for white space. A label with it at an edge would need a repair.
const SPACE = /[\s\x1c-\x1f\x85]/;
const LINE_END = /\r\n?|\n/g;
const LONG_BEGINNING = 40;

const occurrences = (text, pattern) => text.match(pattern)?.length ?? 0;
const oneLine = (text) => text.replace(/[\s\x00-\x1f\x85]+/g, " ").trim();

/** Go by most letters. A browser would go by the first, which may be that of a Latin name. */
function directionOf(text) {
  const rightToLeft = occurrences(text, RIGHT_TO_LEFT);
  return rightToLeft && 2 * rightToLeft > occurrences(text, /\p{L}/gu) ? "rtl" : "ltr";
}

/** Make an element of a user's text, in the direction of that text. */
function userText(name, text, language = "") {
  return element(name, { dir: directionOf(text), lang: language }, text);
}

const HASH_FACTOR = 0x9e3779b1;

/** Return a text's hash of 32 bits, by which it is recognised without being kept. */
function hashOf(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, HASH_FACTOR) + text.charCodeAt(at)) | 0;
  return hash;
}

/** Count the items at the start of a sorted list for which a test holds. */
function countWhile(items, test) {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle], middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

function sharedLength(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** Leave out a long beginning that all names have, so that a small box shows how they differ. */
function withoutSharedBeginning(names) {
  const shared = names.reduce((least, name) => Math.min(least, sharedLength(names[0], name)), Infinity);
  const wholeWords = names.length > 1 ? names[0].lastIndexOf(" ", shared - 1) : 0;
  return wholeWords < LONG_BEGINNING ? names : names.map((name) => `…${name.slice(wholeWords)}`);
}

/** Cut a text to about `most` characters. If `other` begins the same way, show where the two part. */
function shortened(text, most, other = "") {
  const line = oneLine(text);
  if (line.length <= most) return line;
  const otherLine = oneLine(other);
  const shared = sharedLength(line, otherLine);
  const part = (from, to) => line.slice(from, to).replace(/\p{Cs}/gu, "") + (to < line.length ? "…" : "");
  if (line === otherLine || shared < 0.7 * most) return part(0, most);
  return `${part(0, 0.3 * most)} …${part(shared - 0.2 * most, shared + 0.5 * most)}`;
}

// Accents, the vowel marks of Hebrew and Arabic, and what has no width or only stretches a word.
const IGNORED = /[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\u200b-\u200f\ufe0f]/g;
const ALIKE = {
  "\u0671": "\u0627", // Arabic alefs
  "\u0649": "\u064a", // yehs
  "\u06cc": "\u064a",
  "\u06a9": "\u0643", // kafs
  "\u0629": "\u0647", // teh marbuta, which is often typed as heh
  ς: "σ",
  ß: "ss",
  "’": "'",
  "‘": "'",
  "“": '"',
  "”": '"',
};
const TO_FOLD = /\s{2,}|[^ -~]/gu;
const foldedCharacters = new Map();

function foldCharacter(character) {
  if (SPACE.test(character)) return " ";
  if (!foldedCharacters.has(character)) {
    const plain = character.normalize("NFKD").toLowerCase().replace(IGNORED, "");
    foldedCharacters.set(character, ALIKE[plain] ?? plain);
  }
  return foldedCharacters.get(character);
}

/** Leave out what a person does not type when searching: case, accents and runs of white space. */
function fold(text) {
  return text.replace(TO_FOLD, foldCharacter).toLowerCase();
}
