// Unpacks what the file holds. records.py describes the documents and their samples.

async function unpack(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  // A byte order mark is a character of its document, and offsets count it.
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(await new Response(stream).arrayBuffer());
}

async function pack(text) {
  const stream = new Blob([text]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

async function readRecords() {
  const lines = await unpack(byId("records-data").textContent);
  return lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** Return a function that gives "a" the first time, and "a (2)" the second. */
function numbering() {
  const times = new Map();
  return (name) => {
    times.set(name, (times.get(name) ?? 0) + 1);
    return times.get(name) === 1 ? name : `${name} (${times.get(name)})`;
  };
}

/** Give each sample its document as `row`, and its question as `column`. Return the columns. */
function linkSamples(documents) {
  const questions = documents.flatMap((each) => each.new_questions).map((text) => ({ text, line: oneLine(text) }));
  const documentName = numbering();
  const columns = new Map();
  for (const row of documents) {
    row.name = documentName(oneLine(row.name));
    row.language ??= "";
    const columnName = numbering();
    for (const sample of row.samples) {
      const question = questions[sample.question];
      const name = columnName(question.line);
      if (!columns.has(name)) columns.set(name, { name, language: row.language });
      sample.row = row;
      sample.column = columns.get(name);
      sample.question = question.text;
      // The repeats of a question on one document share their key, and so their label.
      sample.key = `${row.digest}_${hashOf(question.line)}_${hashOf(row.id ?? "")}`;
    }
  }
  return [...columns.values()];
}

function giveShortNames(named) {
  const shortNames = withoutSharedBeginning(named.map((each) => each.name));
  named.forEach((each, position) => (each.shortName = shortNames[position]));
}

const summary = JSON.parse(byId("summary-data").textContent);
const documents = await readRecords();
const columns = linkSamples(documents);
const samples = documents.flatMap((each) => each.samples);
const FILE_LETTERS = ["A", "B"];
const hasTwoFiles = summary.names.length === 2;
giveShortNames(documents);
giveShortNames(columns);

const unpackedTexts = new Map();
let packedTexts;

/** Return a document's text. From then on it is also the document's `loaded`. */
async function textOf(row) {
  packedTexts ??= byId("texts-data").textContent.split("\n");
  if (!unpackedTexts.has(row.text)) {
    unpackedTexts.set(
      row.text,
      unpack(packedTexts[row.text]).then((text) => new DocumentText(text)),
    );
  }
  row.loaded = await unpackedTexts.get(row.text);
  return row.loaded;
}
