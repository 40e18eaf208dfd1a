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
    digest: sample.digest,
    context: summary.labels_need_context ? (await textOf(sample.row)).text : undefined,
  };
  // Some programs would take these three for the end of a line.
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${JSON.stringify(line).replace(/[\x85\u2028\u2029]/g, escaped)}\n`;
}

async function saveLabels() {
  const checked = new Map(samples.filter(labelOf).map((sample) => [sample.key, sample]));
  if (!checked.size && !samples.some(isUnsaved)) return announce("There is nothing to save. Check an answer first.");
  const lines = Promise.all([...checked.values()].map(labelLine));
  markSaved();
  download(summary.labels_file, await lines, "application/octet-stream"); // with another type, the name may change
  const outdated = samples.filter(isOutdated).length;
  const leftOut = outdated ? ` It lacks ${count(outdated, "outdated label")}, until you check those again.` : "";
  announce(`Saved ${count(checked.size, "label")} as ${summary.labels_file}, among your downloads.${leftOut}`);
}

async function saveCopy() {
  const records = await readRecords();
  records.flatMap((each) => each.samples).forEach((record, position) => {
    record.label = labelOf(samples[position]);
    record.outdated = samples[position].outdated;
  });
  markSaved();
  const copy = pageAsWritten.cloneNode(true);
  copy.querySelector("#records-data").textContent = await pack(records.map((each) => JSON.stringify(each)).join("\n"));
  const name = summary.pages[summary.page].replace(/(\.\w+)$/, "-checked$1");
  download(name, ["<!doctype html>\n", copy.outerHTML], "text/html");
  announce(`Saved ${name}, among your downloads. It holds your labels, and the documents' full text.`);
}
