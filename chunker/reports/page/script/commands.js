// What the buttons and the keys do.

function labelCurrent(label) {
  const sample = currentSample();
  if (sample) setLabel(sample, label);
}

function confirmCurrent() {
  const sample = currentSample();
  if (!sample) return;
  if (labelOf(sample)) announce("This answer is checked already.");
  else if (confirmable(sample)) setLabel(sample, confirmable(sample));
  else announce("The model gave no quote here. Select one, or say that there is none.");
}

/** Undo or redo a step, and go to its answer, so that no label changes unseen. */
function revert(steps, reverseSteps, done) {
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
  next: () => stepAlong(1),
  previous: () => stepAlong(-1),
  close: closeReader,
  leastSure: openLeastSure,
  confirm: confirmCurrent,
  none: () => labelCurrent([]),
  uncheck: () => labelCurrent(undefined),
  useSelection: () => takeSelection(false),
  addSelection: () => takeSelection(true),
  nextMatch: () => reader.goToMatch(1),
  previousMatch: () => reader.goToMatch(-1),
  undo: () => revert(undoSteps, redoSteps, "Undone"),
  redo: () => revert(redoSteps, undoSteps, "Redone"),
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
  stepAlong(1);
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
  const isPlainCharacter = /^[ -~]$/.test(key);
  const typed = !isPlainCharacter && code.startsWith("Key") ? code.at(-1) : key;
  const inItsCase = shiftKey ? typed.toUpperCase() : typed.toLowerCase(); // whatever Caps Lock says
  const name = typed.length === 1 ? inItsCase : typed;
  return ctrlKey || metaKey ? `Ctrl+${name}` : name;
}

function readerAction(event, name) {
  const { target, code, shiftKey } = event;
  if (name in ARROW_MOVES && target === byId("text") && (shiftKey || !event.altKey)) {
    return () => reader.selection.moveByArrow(event);
  }
  if (event.altKey) return undefined;
  if (name === "Enter" && !target.closest("button, [role=button]")) return COMMANDS.useSelection;
  // A digit goes by its place, since Shift changes its name.
  const isDigit = /^Digit[1-9]$/.test(code) && !KEYS[name] && !name.startsWith("Ctrl+");
  if (isDigit) return () => reader.take(reader.choices[code.at(-1) - 1]?.quote, shiftKey);
  return READER_KEYS[name];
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

const DOUBLE_CLICK = { milliseconds: 500, pixels: 24 };
let lastClick;

/** Drop the second half of a double click if the first has put something else under the pointer, such as a button. */
function dropStrayClick(event) {
  if (!event.detail) return; // a key made it
  const { x, y, timeStamp, target } = event;
  const isSoon = lastClick && timeStamp - lastClick.timeStamp < DOUBLE_CLICK.milliseconds;
  const isDouble = isSoon && Math.hypot(x - lastClick.x, y - lastClick.y) < DOUBLE_CLICK.pixels;
  if (isDouble && !lastClick.target.checkVisibility()) event.stopPropagation();
  else lastClick = { x, y, timeStamp, target };
}
