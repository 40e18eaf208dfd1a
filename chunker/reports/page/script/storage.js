// Keeps labels in the browser, and knows which of them are in no file yet.
//
// Chromium lets any local page read this storage, so an entry has offsets and hashes, but no text or name. Its key is
// its sample's: the document's digest, the question's hash, and the hash of the document's id.
//
//   quotes      the label, each quote with its offsets, and the hash and length of its text; absent if it was removed
//   replaces    the signature of the label that its page came with
//   saved       the signature of what was last written to a file
//   collection  the folders that the documents came from
//   time        when it was last changed or saved

const STORAGE_PREFIX = "chunker label 1 ";
const savedSignatures = new Map(); // by a sample's key, where they are not those of the page's own labels
let browserHasOtherLabels = false; // of this collection, for documents or questions that this page lacks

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
  const withoutText = ({ text, start, end }) => ({ start, end, hash: hashOf(text), length: text.length });
  const entry = {
    quotes: labelOf(sample)?.map(withoutText),
    replaces: signature(sample.label),
    saved: savedSignature(sample),
    collection: hashOf(summary.collection),
    time: Date.now(),
  };
  withStorage(() => {
    localStorage.removeItem(STORAGE_PREFIX + sample.key); // so that no older label stays if there is no room
    localStorage.setItem(STORAGE_PREFIX + sample.key, JSON.stringify(entry));
  });
}

function markSaved() {
  const unsaved = samples.filter(isUnsaved);
  for (const sample of unsaved) savedSignatures.set(sample.key, signature(labelOf(sample)));
  unsaved.forEach(store);
}

function partsOf(key) {
  const [digest, question, id] = key.split("_");
  return { key, digest, question, id };
}

const byText = ({ digest, question }) => `${digest} ${question}`;
const byName = ({ id, question }) => `${id} ${question}`;

/** Return all entries with the parts of their keys, the oldest first. */
function readEntries() {
  const names = Object.keys(localStorage).filter((name) => name.startsWith(STORAGE_PREFIX));
  const read = (name) => ({ ...JSON.parse(localStorage.getItem(name)), ...partsOf(name.slice(STORAGE_PREFIX.length)) });
  return names.map(read).sort((one, other) => one.time - other.time);
}

/** Give each sample its entry: its own, or else that of its document before it was renamed or edited. */
async function restoreLabels() {
  const entries = withStorage(readEntries) ?? [];
  if (!entries.length) return;
  const keys = new Set(samples.map((sample) => sample.key));
  const digests = new Set(documents.map((row) => row.digest));
  const strays = entries.filter((entry) => !keys.has(entry.key));
  const isOfCollection = (entry) => entry.collection === hashOf(summary.collection);
  const ofEdited = strays.filter((entry) => isOfCollection(entry) && !digests.has(entry.digest));

  const own = new Map(entries.map((entry) => [entry.key, entry]));
  const renamed = new Map(strays.map((entry) => [byText(entry), entry]));
  const edited = new Map(ofEdited.map((entry) => [byName(entry), entry]));
  const restored = samples.filter(canLabel).map((sample) => {
    const parts = partsOf(sample.key);
    const ofName = sample.row.is_known_by_id ? edited.get(byName(parts)) : undefined;
    const entry = own.get(sample.key) ?? renamed.get(byText(parts)) ?? ofName;
    return entry && restore(sample, entry);
  });
  await Promise.all(restored);

  browserHasOtherLabels = hasLabelsOfOtherPairs(strays.filter(isOfCollection));
}

function hasLabelsOfOtherPairs(entries) {
  if (samples.some((sample) => sample.label)) return false; // the command had the file, and has compared with that
  const parts = samples.filter(canLabel).map((sample) => partsOf(sample.key));
  const onPage = new Set([...parts.map(byText), ...parts.map(byName)]);
  return entries.some((entry) => entry.quotes && !onPage.has(byText(entry)) && !onPage.has(byName(entry)));
}

/** Return an entry's label, for the text that it was made on. */
async function storedLabel(sample, { quotes }) {
  if (signature(quotes) === signature(sample.label)) return sample.label;
  if (!quotes?.length) return quotes;
  const text = await textOf(sample.row);
  return quotes.map((quote) => text.quoteOf(text.stretchOf(quote)));
}

async function restore(sample, entry) {
  if (entry.digest === sample.row.digest) return chooseLabel(sample, entry, await storedLabel(sample, entry));
  if (!entry.quotes) return;
  const text = await textOf(sample.row);
  const followed = entry.quotes.map((quote) => text.onlyQuote(quote));
  if (followed.length && followed.every(Boolean)) chooseLabel(sample, entry, followed);
  else sample.outdated ??= entry.quotes.map(() => null); // their texts are not known
}

/**
 * Choose between the browser's label and the one that the page came with. The page's wins only if it is news to the
 * person, and the person's own is safe in a file. Whichever loses is shown as the sample's `otherLabel`.
 */
function chooseLabel(sample, entry, label) {
  const wasSaved = entry.saved === signature(entry.quotes);
  const differ = Boolean(sample.label) && signature(sample.label) !== signature(label);
  const isLaterCopy = Number(byId("records-data").dataset.copied) > entry.time;
  const isNews = isLaterCopy || signature(sample.label) !== entry.replaces;
  if (differ && wasSaved && isNews) {
    sample.otherLabel = label;
    return;
  }
  if (differ) sample.otherLabel = sample.label;
  putLabel(sample, label);
  savedSignatures.set(sample.key, wasSaved ? signature(label) : entry.saved);
}

/** Take over what the person does in another tab, so that either tab saves all. */
function followOtherTabs(onChange) {
  const byStorageKey = new Map(samples.map((sample) => [STORAGE_PREFIX + sample.key, sample]));
  addEventListener("storage", async ({ key, newValue }) => {
    const sample = byStorageKey.get(key);
    if (!sample || !newValue) return;
    await textOf(sample.row); // first, so that changes cannot overtake each other
    const entry = JSON.parse(localStorage.getItem(key) ?? newValue);
    const label = await storedLabel(sample, entry);
    if (signature(label) !== signature(labelOf(sample))) dropSteps(sample);
    putLabel(sample, label);
    savedSignatures.set(sample.key, entry.saved);
    onChange(sample);
  });
}
