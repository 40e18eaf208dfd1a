// The person's labels. A label is a list of quotes, which is empty for "there is none". Unchecked is undefined.

const labels = new Map(samples.filter((each) => each.label).map((each) => [each.key, each.label]));
const labelListeners = [];
const undoSteps = [];
const redoSteps = [];

const labelOf = (sample) => labels.get(sample.key);
const canLabel = (sample) => !sample.problem;
const isPlaced = (quote) => quote.start !== undefined;
const overlap = (one, other) => one.start < other.end && other.start < one.end;

/** Tell labels of one text apart, in a few characters. */
function signature(label) {
  return label ? label.map((quote) => `${quote.start}-${quote.end}`).join() : "unchecked";
}

/** Return the first file's answer as a label, unless the model said nothing or its words are no quote. */
function confirmable(sample) {
  const { quotes } = sample.answers[0];
  return quotes?.every(isPlaced) ? quotes : undefined;
}

function isCorrected(sample) {
  return Boolean(labelOf(sample)) && signature(labelOf(sample)) !== signature(confirmable(sample));
}

const isOutdated = (sample) => Boolean(sample.outdated) && !labelOf(sample);

function putLabel(sample, label) {
  if (label) labels.set(sample.key, label);
  else labels.delete(sample.key);
}

function tellListeners(sample) {
  for (const listener of labelListeners) listener(sample);
}

/** Change a label as one step that can be undone. */
function setLabel(sample, quotes) {
  const label = quotes?.map(({ text, start, end, page }) => ({ text, start, end, page }));
  if (!canLabel(sample) || signature(label) === signature(labelOf(sample))) return;
  undoSteps.push({ sample, label: labelOf(sample) });
  redoSteps.length = 0;
  putLabel(sample, label);
  tellListeners(sample);
}

/** Add a quote to the label, or else to the model's answer. It takes the place of those that it overlaps. */
function addQuote(sample, quote) {
  const present = labelOf(sample) ?? confirmable(sample) ?? [];
  setLabel(sample, [...present.filter((each) => !overlap(each, quote)), quote]);
}

/** Take the latest step of one list, note its reverse in the other, and return its sample. */
function takeStep(steps, reverseSteps) {
  const { sample, label } = steps.pop();
  reverseSteps.push({ sample, label: labelOf(sample) });
  putLabel(sample, label);
  tellListeners(sample);
  return sample;
}

/** Rank how sure the model was. An answer that it gave no probability comes after those that have one. */
function sureness(sample) {
  const { quotes, probability } = sample.answers[0];
  if (sample.outdated) return -2;
  if (!quotes || quotes.some((quote) => quote.remark)) return -1;
  return probability ?? 2;
}
