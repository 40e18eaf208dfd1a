// Draws what is known of one sample: its label, each file's answer, and their marks in the text.

const LONGEST_QUOTE = 400; // characters; a passage and the document have it whole
const FILE_KINDS = ["a", "b"];
const PLAIN_VERDICTS = ["answered", "no_answer", "no_quote"]; // which the answer itself shows

const percent = (probability) => (probability < 0.01 ? "under 1%" : `${Math.round(100 * probability)}%`);

function verdictMark({ verdict, f1 }) {
  if (PLAIN_VERDICTS.includes(verdict)) return undefined;
  const score = f1 > 0 && f1 < 100 ? `, F1 ${Math.round(f1)}` : "";
  return element(`span.verdict.${verdict}`, { title: summary.meanings[verdict] }, verdictName(verdict) + score);
}

function labelMark(sample) {
  return element("span.verdict.checked", {}, isCorrected(sample) ? "✓ corrected" : "✓ checked");
}

/** Name the button that confirms. Beside a marked candidate, it must be clear if it is "none" that is confirmed. */
function confirmName(sample) {
  return `Confirm${hasTwoFiles ? " A" : ""}${confirmable(sample)?.length === 0 ? " “none”" : ""}`;
}

/** Name what an answer without a quote is. */
function withoutQuote(sample, answer) {
  if (sample.problem) return `could not be read: ${sample.problem}`;
  if (answer.verdict === "not_in_file") return "not in the file";
  if (!answer.quotes) return "could not be read: a reply of the model is missing";
  return answer.note ? "nothing found" : "none";
}

// A line is a quote to show, or `instead` some words: {kind, name, quote, instead, facts, other}. `other` is the text
// that it is compared with.

function labelLines(sample) {
  const label = labelOf(sample);
  if (!label) return [];
  const facts = [labelMark(sample), summary.labelled && isJudged(sample, label) && verdictMark(sample.answers[0])];
  return linesOf("label", "Label", label, "none", facts);
}

function linesOf(kind, name, quotes, instead, facts = [], other = "") {
  if (!quotes?.length) return [{ kind, name, instead, facts }];
  return quotes.map((quote, position) => ({ kind, name, quote, other, facts: position ? [] : facts }));
}

function answerLines(sample) {
  return sample.answers.flatMap((answer, file) => {
    const rival = sample.answers[1 - file]?.quotes?.[0] ?? sample.gold?.[0];
    const facts = [
      isJudged(sample, undefined) && !sample.problem && verdictMark(answer),
      answer.note && element("span.verdict.partly_read", {}, answer.note),
      !answer.quotes?.length &&
        answer.probability !== undefined &&
        element("span", {}, `${percent(answer.probability)} sure`),
    ];
    const name = hasTwoFiles ? FILE_LETTERS[file] : "Model";
    return linesOf(FILE_KINDS[file], name, answer.quotes, withoutQuote(sample, answer), facts, rival?.text);
  });
}

/** Show the candidate that lost to "none", and how near it came. */
function nearestLine(sample, file, text) {
  const { nearest } = sample.answers[file];
  const title = `With --null-threshold ${nearest.margin}, this would be the answer.`;
  const facts = [
    nearest.margin !== undefined && element("span", { title }, `${nearest.margin} below “none”`),
    nearest.f1 !== undefined && element("span", {}, `would score F1 ${nearest.f1}`),
  ];
  const name = hasTwoFiles ? `Best of ${FILE_LETTERS[file]}` : "Best candidate";
  return { kind: "candidate", name, quote: text.completed(nearest), facts };
}

function goldLines(sample) {
  const answered = sample.answers[0].quotes?.[0]?.text;
  return sample.gold ? linesOf("gold", "Gold", sample.gold, "none", [], answered) : [];
}

function otherLines(sample, text) {
  return sample.answers.flatMap((answer, file) => {
    const name = hasTwoFiles ? `${FILE_LETTERS[file]} also` : "Also";
    return (answer.others ?? []).map((quote) => ({ kind: "candidate", name, quote: text.completed(quote) }));
  });
}

function outdatedNote(sample) {
  if (!isOutdated(sample)) return undefined;
  const quoted = (text) =>
    text ? `“${shortened(text, LONGEST_QUOTE)}”` : "a quote that no longer has one clear place";
  const said = sample.outdated.map(quoted).join(", ") || "none";
  const words = "Outdated label. The document has changed since a person answered: ";
  return element("p.outdated", {}, words, userText("bdi", said, sample.row.language));
}

/** Draw a line's quote with its facts. */
function lineText(sample, { kind, quote, instead, facts = [], other }) {
  const text = quote && shortened(quote.text, LONGEST_QUOTE, other);
  const known = [
    ...facts,
    quote?.probability !== undefined && element("span", {}, `${percent(quote.probability)} sure`),
    quote?.page && element("span", {}, `page ${quote.page}`),
    quote?.remark && element(`span.verdict.${kind === "gold" ? "in_no_window" : "no_quote"}`, {}, quote.remark),
  ];
  return element(
    "p.quote",
    { dir: directionOf(text ?? ""), lang: sample.row.language },
    quote ? element(`mark.${kind}`, {}, text) : element("i", {}, instead),
    " ",
    element("small.facts", { dir: "ltr" }, known),
  );
}

function marksOf(lines, text) {
  const placed = lines.filter(({ quote }) => quote && isPlaced(quote));
  return placed.map(({ kind, quote }) => ({ kind, ...text.stretchOf(quote) }));
}

/** Return the nodes of a stretch, with its marks. They have one unit for each of the text's, so offsets hold. */
function markedNodes(text, from, to, marks) {
  const inside = marks.flatMap((mark) => [mark.from, mark.to]).filter((edge) => from < edge && edge < to);
  const edges = [...new Set([from, ...inside, to])].sort((one, other) => one - other);
  const visible = text.text
    .slice(from, to)
    .replace(/\r(?!\n)|[\f\v\x85\u2028\u2029]/g, "\n")
    .replace(/[\x00-\x08\x0d-\x1f]/g, " ");
  return edges.slice(1).map((end, position) => {
    const start = edges[position];
    const kinds = marks.filter((mark) => mark.from <= start && end <= mark.to).map((mark) => mark.kind);
    const piece = visible.slice(start - from, end - from);
    return kinds.length ? element(["mark", ...kinds].join("."), {}, piece) : piece;
  });
}
