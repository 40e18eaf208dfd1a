// Draws what is said of all answers: the files' names, the progress, the scores and the meanings of the marks.

const SCORE_NAMES = {
  f1: "F1",
  exact_match: "exact match",
  answerable_f1: "F1 where there is an answer",
  baseline_f1: "F1 of never answering",
};

function fileName(file) {
  const name = userText("bdi", summary.names[file]);
  return hasTwoFiles ? element(`mark.${FILE_KINDS[file]}`, {}, `${FILE_LETTERS[file]}: `, name) : name;
}

function drawNames() {
  const names = summary.names.map((_, file) => fileName(file));
  fill(byId("names"), hasTwoFiles ? names : ["Answers", names.length && element("small", {}, names)]);
}

function drawProgress() {
  const total = samples.filter(canLabel).length;
  const checked = samples.filter(labelOf).length;
  const unsaved = samples.filter(isUnsaved).length;
  Object.assign(byId("progress").firstChild, { max: total || 1, value: checked });
  fill(
    byId("checked"),
    `${number(checked)} of ${number(total)} checked`,
    unsaved && element("b", {}, ` · ${number(unsaved)} unsaved`),
  );
  commandButton("saveLabels").classList.toggle("primary", unsaved > 0);
  commandButton("undo").disabled = !undoSteps.length;
  commandButton("redo").disabled = !redoSteps.length;
  commandButton("leastSure").disabled = checked === total;
}

function commandButton(command) {
  return document.querySelector(`[data-command=${command}]`);
}

function figuresOf(file, onShow) {
  const scores = Object.entries(summary.scores[file]).map(([name, value]) =>
    element("span.score", {}, element("b", {}, value.toFixed(1)), " ", element("small", {}, SCORE_NAMES[name])),
  );
  const counts = Object.entries(summary.verdicts[file]).map(([verdict, answers]) => {
    const text = `${number(answers)} ${verdictName(verdict)}`;
    return button(`button.link.verdict.${verdict}`, text, () => onShow(verdictName(verdict)), {
      title: summary.meanings[verdict],
    });
  });
  return element("p.figures", {}, hasTwoFiles && fileName(file), scores, element("span.figures", {}, counts));
}

/** Say which part of all answers this page has, if it has only a part. */
function extentNote() {
  const { pages, page, total } = summary;
  const part = `${number(samples.length)} of the ${number(total)} answers`;
  const link = (name, at) =>
    at === page ? `${at + 1}` : element("a", { href: encodeURIComponent(name) }, `${at + 1}`);
  const links = pages.length > 1 ? pages.flatMap((name, at) => [" ", link(name, at)]) : [];
  if (summary.is_whole && !links.length) return undefined;
  const words = summary.is_whole
    ? `This is page ${page + 1} of ${pages.length}. It has ${count(documents.length, "whole document")}, with ${part}.`
    : `This page shows only ${part}, ${rankedOrder || "from the first on"}.`;
  return element("p", {}, element("b", {}, words), " The figures above are of all.", links.length && " Pages:", links);
}

/** Count the answers of one entry of the menu "Show", if there are any, and link to them. */
function showNote(show, words, onShow) {
  const total = samples.filter(SHOWS.get(show)).length;
  return (
    total &&
    element(
      "p",
      {},
      button("button.link", count(total, "answer"), () => onShow(show)),
      ` ${words}`,
    )
  );
}

function gapList() {
  const items = summary.gaps.map(([name, reason]) =>
    element("li", {}, element("b", {}, userText("bdi", shortened(name, 200))), ` ${reason}`),
  );
  const title = element("summary", {}, `${count(items.length, "gap")} in what was read`);
  return items.length && element("details", { id: "gaps", open: items.length <= 5 }, title, element("ul", {}, items));
}

function drawSummary(onShow) {
  fill(
    byId("summary"),
    summary.scores.map((_, file) => figuresOf(file, onShow)),
    extentNote(),
    summary.notes.length && element("p", {}, summary.notes.join(" ")),
    showNote("outdated label", "with an outdated label. The document has changed since, so check again.", onShow),
    showNote("two labels", "with another label in this browser than the page came with. Open one to see both.", onShow),
    gapList(),
  );
}

function drawLegend() {
  const mark = (kind, text) => element(`mark.${kind}`, {}, text);
  const files = summary.names.map((name, file) => [
    mark(FILE_KINDS[file], FILE_LETTERS[file]),
    `The answer in ${name}.`,
  ]);
  const rows = [
    ...(hasTwoFiles ? files : [[mark("a", "Model"), "The model's answer."]]),
    [mark("label", "Label"), "A person's answer. It is checked, or corrected if it is not the model's."],
    ...(summary.labelled ? [[mark("gold", "Gold"), "A right answer that came with the data."]] : []),
    ["87% sure", "The model's own confidence."],
    ["2 below “none”", "The --null-threshold at which this candidate would be the answer."],
    ...presentVerdicts.map((each) => [element(`span.verdict.${each}`, {}, verdictName(each)), summary.meanings[each]]),
  ];
  fill(
    byId("legend"),
    rows.map(([name, meaning]) => element("tr", {}, element("th", {}, name), element("td", {}, meaning))),
  );
}
