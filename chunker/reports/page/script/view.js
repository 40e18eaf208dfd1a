// Which answers are shown, and in what order. The address holds this, so it outlasts a reload, and Back undoes a step.

// A grid with more columns than this is of no use if less than that share of its cells is filled.
const MANY_COLUMNS = 100;
const LEAST_FILLED = 0.1;

const isSparse = columns.length > MANY_COLUMNS && samples.length < LEAST_FILLED * documents.length * columns.length;
const hasGrid = summary.is_whole && !isSparse && samples.length > 0;
const questionsRecur = samples.length >= 1.5 * columns.length;
const rankedOrder = hasTwoFiles ? "differences first" : summary.labelled && "worst first";

const USUAL_VIEW = {
  mode: hasGrid && questionsRecur ? "grid" : "list",
  filter: "",
  document: "",
  question: "",
  show: "",
  order: rankedOrder ? "ranked" : "document",
  open: "",
};

const hasTag = (tag) => (sample) => sample.tags?.includes(tag);
const hasVerdict = (verdict) => (sample) => sample.answers.some((answer) => answer.verdict === verdict);
const verdictName = (verdict) => verdict.replaceAll("_", " ");
const presentVerdicts = Object.keys(summary.meanings).filter((verdict) => samples.some(hasVerdict(verdict)));

// The tests of the menu "Show", by their names.
const SHOWS = new Map([
  ["not checked", (sample) => canLabel(sample) && !labelOf(sample)],
  ["checked", labelOf],
  ["corrected", isCorrected],
  ["outdated label", isOutdated],
  ["two labels", (sample) => sample.otherLabel],
  ...(hasTwoFiles ? [["A and B differ", hasTag("differ")]] : []),
  ...(hasTwoFiles && summary.labelled ? [["A scores higher", hasTag("a_better")]] : []),
  ...(hasTwoFiles && summary.labelled ? [["B scores higher", hasTag("b_better")]] : []),
  ...presentVerdicts.map((verdict) => [verdictName(verdict), hasVerdict(verdict)]),
]);

const columnNumbers = new Map(columns.map((column, position) => [column, position]));
// Sorting is stable, and the samples come by document.
const ORDERS = {
  ranked: { name: rankedOrder, by: (sample) => sample.rank },
  document: { name: "by document", by: () => 0 },
  question: { name: "by question", by: (sample) => columnNumbers.get(sample.column) },
  sureness: { name: "least sure first", by: sureness },
};

function viewInAddress() {
  const view = { ...USUAL_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  // The address may be older than the page.
  if (!hasGrid) view.mode = "list";
  if (!ORDERS[view.order]?.name) view.order = USUAL_VIEW.order;
  if (!SHOWS.has(view.show)) view.show = "";
  if (!documents.some((row) => row.name === view.document)) view.document = "";
  if (!columns.some((column) => column.name === view.question)) view.question = "";
  return view;
}

function addressOf(view) {
  const changed = Object.entries(view).filter(([name, value]) => value !== USUAL_VIEW[name]);
  return `#${new URLSearchParams(changed)}`;
}

/** Return the folded texts of a sample that the filter looks in. */
function filteredTexts(sample) {
  const quotes = [...sample.answers.flatMap((answer) => answer.quotes ?? []), ...(sample.gold ?? [])];
  sample.row.folded ??= fold(sample.row.name);
  sample.column.folded ??= fold(sample.column.name);
  sample.folded ??= fold([sample.id, ...sample.kept.flat(), ...quotes.map((quote) => quote.text)].join(" "));
  const labelled = (labelOf(sample) ?? []).map((quote) => fold(quote.text));
  return [sample.row.folded, sample.column.folded, sample.folded, ...labelled];
}

function hasWords(sample, words) {
  const texts = filteredTexts(sample);
  return words.every((word) => texts.some((text) => text.includes(word)));
}

function samplesIn(view) {
  const words = fold(view.filter).split(" ").filter(Boolean);
  const { by } = ORDERS[view.mode === "grid" ? "document" : view.order];
  return samples
    .filter((sample) => !view.document || sample.row.name === view.document)
    .filter((sample) => !view.question || sample.column.name === view.question)
    .filter((sample) => !view.show || SHOWS.get(view.show)(sample))
    .filter((sample) => !words.length || hasWords(sample, words))
    .sort((one, other) => by(one) - by(other));
}
