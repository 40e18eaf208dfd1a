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

/** Tell whether a sample's verdicts are of this label, or for undefined of the model. A copy has its original's. */
function isJudged(sample, label) {
  return signature(label) === (sample.judged ?? signature(sample.label));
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

/** Forget the steps of a label that was changed elsewhere, since they would undo that too. */
function dropSteps(sample) {
  for (const steps of [undoSteps, redoSteps]) {
    const others = steps.filter((step) => step.sample.key !== sample.key);
    steps.splice(0, Infinity, ...others);
  }
}

// These rank with the probabilities, which lie between 0 and 1.
const SURENESS = { outdated: -2, doubtful: -1, unknown: 2 };

function sureness(sample) {
  const { quotes, probability } = sample.answers[0];
  if (sample.outdated) return SURENESS.outdated;
  if (!quotes || quotes.some((quote) => quote.remark)) return SURENESS.doubtful;
  return probability ?? SURENESS.unknown;
}
