// What the buttons and the keys do.

function labelCurrent(labelFor) {
  const sample = currentSample();
  if (sample) setLabel(sample, labelFor(sample));
}

function confirmCurrent() {
  const sample = currentSample();
  if (sample && !confirmable(sample)) announce("The model gave no quote here. Select one, or say that there is none.");
  else labelCurrent(confirmable);
}

/** Undo or redo a step, and go to its answer, so that no label changes unseen. */
function goBack(steps, reverseSteps, done) {
  if (!steps.length) return;
  const sample = takeStep(steps, reverseSteps);
  if (!reader.wanted) focusSample(sample);
  else if (reader.wanted !== sample) openSample(sample);
  announce(`${done}: ${shortened(sample.row.name, 40)}, ${shortened(sample.column.name, 60)}`);
}

function takeSelection(isAdded) {
  reader.selection.update(); // the browser tells of a change only later
  reader.take(reader.selection.quote, isAdded);
}

const COMMANDS = {
  showGrid: () => changeView({ mode: "grid", document: "", question: "" }),
  showList: () => changeView({ mode: "list" }),
  next: () => step(1),
  previous: () => step(-1),
  close: closeReader,
  leastSure: openLeastSure,
  confirm: confirmCurrent,
  none: () => labelCurrent(() => []),
  uncheck: () => labelCurrent(() => undefined),
  useSelection: () => takeSelection(false),
  addSelection: () => takeSelection(true),
  nextMatch: () => reader.goToMatch(1),
  previousMatch: () => reader.goToMatch(-1),
  undo: () => goBack(undoSteps, redoSteps, "Undone"),
  redo: () => goBack(redoSteps, undoSteps, "Redone"),
  saveLabels: () => saveLabels().then(drawProgress),
  saveCopy: () => saveCopy().then(drawProgress),
  help: () => byId("help").showModal(),
};

const KEYS = {
  j: COMMANDS.next,
  k: COMMANDS.previous,
  l: COMMANDS.leastSure,
  c: COMMANDS.confirm,
  n: COMMANDS.none,
  r: COMMANDS.uncheck,
  u: COMMANDS.undo,
  U: COMMANDS.redo,
  "Ctrl+z": COMMANDS.undo,
  "Ctrl+Z": COMMANDS.redo,
  "Ctrl+y": COMMANDS.redo,
  "Ctrl+s": COMMANDS.saveLabels,
  "?": COMMANDS.help,
  "/": () => byId(reader.sample ? "search" : "filter").select(),
};

const READER_KEYS = {
  t: () => reader.enterText(),
  a: COMMANDS.addSelection,
  Escape: () => (reader.selection.quote ? reader.selection.clear() : closeReader()),
};

function leaveFilter() {
  byId("filter").blur();
  step(1);
}

const FIELD_KEYS = {
  filter: { Enter: leaveFilter, Escape: leaveFilter, "Ctrl+s": COMMANDS.saveLabels },
  search: {
    Enter: (event) => reader.goToMatch(event.shiftKey ? -1 : 1),
    Escape: () => (reader.search.current() ? reader.enterText() : byId("reader-question").focus()),
    "Ctrl+s": COMMANDS.saveLabels,
  },
};

/** Name a key as the tables above do. On a keyboard without Latin letters, a letter goes by its place. */
function keyName({ key, code, shiftKey, ctrlKey, metaKey }) {
  const letter = /^[a-z]$/i.test(key) ? key : /^[ -~]$/.test(key) ? undefined : /^Key(.)$/.exec(code)?.[1];
  const name = letter ? (shiftKey ? letter.toUpperCase() : letter.toLowerCase()) : key;
  return ctrlKey || metaKey ? `Ctrl+${name}` : name;
}

function readerAction(event, name) {
  const { target, code, shiftKey } = event;
  if (name in ARROW_MOVES && target === byId("text") && (shiftKey || !event.altKey)) {
    return () => reader.selection.moveByArrow(event);
  }
  if (event.altKey) return undefined;
  if (name === "Enter" && !target.closest("button, [role=button]")) return COMMANDS.useSelection;
  const digit = !READER_KEYS[name] && !KEYS[name] && !name.startsWith("Ctrl+") && /^Digit([1-9])$/.exec(code);
  return digit ? () => reader.take(reader.choices[digit[1] - 1]?.quote, shiftKey) : READER_KEYS[name];
}

function actionFor(event) {
  const { target } = event;
  const name = keyName(event);
  if (event.isComposing || byId("help").open) return undefined;
  if (target.matches("input, select")) return FIELD_KEYS[target.id]?.[name];
  const inReader = reader.sample && readerAction(event, name);
  if (inReader || event.altKey) return inReader;
  if (name === "Enter" && target.matches("article")) return () => openSample(target.sample);
  if (name === "Enter" && target.matches(".cell, .header, [role=button]")) return () => target.click();
  return KEYS[name];
}

function onKey(event) {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action(event);
}
