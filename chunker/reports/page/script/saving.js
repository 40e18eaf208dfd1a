// Saves the labels, and a copy of the page that has them.

const pageAsWritten = document.documentElement.cloneNode(true); // before anything is drawn

function download(name, parts, type) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function labelLine(sample) {
  const label = labelOf(sample);
  const line = {
    document_id: sample.row.id,
    question: sample.question,
    answers: { text: label.map((quote) => quote.text), answer_start: label.map((quote) => quote.start) },
    digest: sample.row.digest,
    context: summary.labels_need_context ? (await textOf(sample.row)).text : undefined,
  };
  // Some programs would take these three for the end of a line.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${JSON.stringify(line).replace(/[\x85\u2028\u2029]/g, escaped)}\n`;
}

/** Tell whether the person may have labels that this page would not save. */
function lacksLabels() {
  const isPart = !summary.is_whole || summary.pages.length > 1;
  return isPart || summary.lacks_labels || browserHasOtherLabels || samples.some(isOutdated);
}

/** Name a file that lacks labels after the pairs that it covers, so that it replaces none that covers others. */
function labelsFileName() {
  if (!lacksLabels()) return "labels.jsonl";
  const covered = samples.filter((sample) => !isOutdated(sample)).map((sample) => sample.key);
  return `labels-part-${(hashOf(covered.sort().join()) >>> 0).toString(36)}.jsonl`;
}

async function saveLabels() {
  const checked = new Map(samples.filter(labelOf).map((sample) => [sample.key, sample]));
  if (!checked.size && !samples.some(isUnsaved)) return announce("There is nothing to save. Check an answer first.");
  const lines = Promise.all([...checked.values()].map(labelLine));
  const name = labelsFileName();
  markSaved();
  download(name, await lines, "application/octet-stream"); // with another type, the browser may change the name
  const sentences = [
    `Saved ${count(checked.size, "label")} as ${name}, among your downloads.`,
    summary.labels_need_context && "Each has its document's full text.",
    lacksLabels() && "It has no outdated label, and none for other documents or questions, so keep your earlier files.",
  ];
  announce(sentences.filter(Boolean).join(" "));
}

async function saveCopy() {
  const records = await readRecords();
  const sampleRecords = records.flatMap((each) => each.samples);
  for (const [position, record] of sampleRecords.entries()) {
    record.judged ??= signature(record.label);
    record.label = labelOf(samples[position]);
    record.outdated = samples[position].outdated;
  }
  markSaved();
  const copy = pageAsWritten.cloneNode(true);
  const data = copy.querySelector("#records-data");
  data.dataset.copied = Date.now();
  data.textContent = await pack(records.map((each) => JSON.stringify(each)).join("\n"));
  const name = summary.pages[summary.page].replace(/(\.\w+)$/, "-checked$1");
  download(name, ["<!doctype html>\n", copy.outerHTML], "text/html");
  announce(`Saved ${name}, among your downloads. It holds your labels, and the documents' full text.`);
}
