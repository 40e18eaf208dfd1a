// Keeps labels in the browser, and knows which of them are in no file yet.
//
// An entry is found by its question and its document's text. So it serves any page that has the two, and a page whose
// document was edited finds it by its `place`.

const STORAGE_PREFIX = "chunker label 1 ";
const savedSignatures = new Map(); // of what was last written to a file, where that is not the page's own label

const storageKey = (sample) => `${STORAGE_PREFIX}${sample.digest} ${sample.row.id ?? ""}`;
const placeOf = (sample) => `${sample.row.key} ${sample.column.name}`;
const savedSignature = (sample) => savedSignatures.get(sample.key) ?? signature(sample.label);
const isUnsaved = (sample) => signature(labelOf(sample)) !== savedSignature(sample);

/** Run something that uses the browser's storage, which may be full or switched off. */
function withStorage(action) {
  try {
    return action();
  } catch {
    byId("trouble").textContent = "This browser cannot keep your work. Save the labels before you close the page.";
    byId("trouble").hidden = false;
  }
}

function store(sample) {
  const entry = {
    place: placeOf(sample),
    time: Date.now(),
    label: labelOf(sample),
    replaces: signature(sample.label),
    saved: savedSignature(sample),
  };
  withStorage(() => localStorage.setItem(storageKey(sample), JSON.stringify(entry)));
}

function markSaved() {
  const unsaved = samples.filter(isUnsaved);
  for (const sample of unsaved) savedSignatures.set(sample.key, signature(labelOf(sample)));
  unsaved.forEach(store);
}

function readEntries() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(STORAGE_PREFIX));
  return new Map(keys.map((key) => [key, JSON.parse(localStorage.getItem(key))]));
}

async function restoreLabels() {
  const entries = withStorage(readEntries);
  if (!entries?.size) return;
  const oldestFirst = [...entries.values()].sort((one, other) => one.time - other.time);
  const byPlace = new Map(oldestFirst.map((entry) => [entry.place, entry]));
  for (const sample of samples.filter(canLabel)) {
    const entry = entries.get(storageKey(sample));
    if (entry) restore(sample, entry, entry.label);
    else if (byPlace.get(placeOf(sample))?.label) await restoreAfterEdit(sample, byPlace.get(placeOf(sample)));
  }
}

/** Let a label follow its text into an edited document, as --labels does. */
async function restoreAfterEdit(sample, entry) {
  const text = await textOf(sample.row);
  const label = entry.label.map((quote) => text.onlyQuote(quote.text));
  if (label.length && label.every(Boolean)) restore(sample, entry, label);
  else sample.outdated ??= entry.label.map((quote) => quote.text);
}

/** Choose between the browser's label and the page's own. The one that loses stays at hand as `earlier`. */
function restore(sample, entry, label) {
  const wasSaved = entry.saved === signature(entry.label);
  const pageHasNews = sample.label && ![entry.replaces, signature(label)].includes(signature(sample.label));
  if (pageHasNews && wasSaved) {
    sample.earlier = label;
    return;
  }
  if (pageHasNews) sample.earlier = sample.label;
  putLabel(sample, label);
  savedSignatures.set(sample.key, wasSaved ? signature(label) : entry.saved);
}

/** Take over what the person does in another tab, so that either tab saves all. */
function followOtherTabs(onChange) {
  addEventListener("storage", ({ key, newValue }) => {
    if (!key?.startsWith(STORAGE_PREFIX) || !newValue) return;
    const entry = JSON.parse(newValue);
    for (const sample of samples.filter((each) => storageKey(each) === key)) {
      putLabel(sample, entry.label);
      savedSignatures.set(sample.key, entry.saved);
      onChange(sample);
    }
  });
}
