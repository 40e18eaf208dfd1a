// The grid or the list, with the controls that choose its answers, and the way from there to the reader.

const MENU_CHARACTERS = 90;

const reader = new Reader();
let view = { ...USUAL_VIEW };
let shown = []; // the samples of this view, in its order
let layout; // the Grid or List that draws them

function fillMenus() {
  const option = ({ name, shortName }) => new Option(shortened(shortName, MENU_CHARACTERS), name);
  fill(byId("document"), new Option("all documents", ""), documents.map(option));
  fill(byId("question"), new Option("all questions", ""), columns.map(option));
  fill(
    byId("show"),
    new Option("all answers", ""),
    [...SHOWS.keys()].map((name) => new Option(name)),
  );
  const orders = Object.entries(ORDERS).filter(([, order]) => order.name);
  fill(
    byId("order"),
    orders.map(([value, order]) => new Option(order.name, value)),
  );
  byId("modes").hidden = !hasGrid;
}

function drawControls() {
  for (const name of ["filter", "document", "question", "show", "order"]) {
    if (byId(name).value !== view[name]) byId(name).value = view[name];
    byId(name).classList.toggle("is-set", view[name] !== USUAL_VIEW[name]);
  }
  byId("order").hidden = view.mode === "grid";
  commandButton("showGrid").ariaPressed = view.mode === "grid";
  commandButton("showList").ariaPressed = view.mode === "list";
  byId("count").textContent = `${number(shown.length)} of ${number(samples.length)}`;
}

function headingOf(view) {
  if (view.document || view.question) return view.document ? "row" : "column";
  return { document: "row", question: "column" }[view.order];
}

function drawResults() {
  const results = byId("results");
  const actions = { heading: headingOf(view), onOpen: openSample, onAlone: showAlone };
  const wasScrolled = byId("scroller").scrollTop > results.offsetTop;
  shown = samplesIn(view);
  layout?.lazy.observer.disconnect();
  layout = new (view.mode === "grid" && shown.length ? Grid : List)(results, shown, actions);
  if (!shown.length) fill(results, element("p.hint", {}, "No answer fits the filter and the menus."));
  byId("scroller").scrollLeft = 0;
  if (wasScrolled) byId("scroller").scrollTop = results.offsetTop;
  drawControls();
}

/** Draw what the address says. `opened` tells apart the repeats of a question, which share their key. */
async function drawView(opened) {
  const before = view;
  view = viewInAddress();
  const left = reader.sample;
  const sample = opened ?? samples.find((each) => each.key === view.open);
  if (!sample) reader.close();
  if (!layout || addressOf({ ...before, open: "" }) !== addressOf({ ...view, open: "" })) drawResults();
  if (!sample) return left && focusSample(left);
  const position = shown.indexOf(sample);
  byId("position").textContent = position < 0 ? "" : `${number(position + 1)} of ${number(shown.length)}`;
  await reader.open(sample);
}

/** Change the view. The browser's Back button undoes a change that `isStep`. */
function changeView(changes, isStep = false, opened = undefined) {
  const address = addressOf({ ...view, ...changes });
  if (isStep) history.pushState({ isStep }, "", address);
  else history.replaceState(history.state, "", address);
  return drawView(opened);
}

function openSample(sample) {
  return changeView({ open: sample.key }, !view.open, sample);
}

function closeReader() {
  if (!view.open) return; // it is closing already, and one more step back would leave the page
  view.open = "";
  if (history.state?.isStep) history.back();
  else changeView({});
}

function showAlone(choice) {
  changeView({ mode: "list", document: "", question: "", filter: "", show: "", ...choice }, true);
  focusSample(shown[0]);
}

function focusSample(sample) {
  const drawn = layout.elementOf(sample);
  if (drawn) layout.focus(drawn);
}

/** Return the sample that the commands are about: the open one, or the one that has the focus. */
function currentSample() {
  return reader.wanted ?? document.activeElement.closest("article, .cell")?.sample;
}

/** Go to the next or the previous answer. If the present one was scrolled away, go to the first in view. */
function stepAlong(by) {
  const current = currentSample();
  const next = shown[shown.indexOf(current) + by];
  if (reader.wanted) return next ? openSample(next) : announce(`This is the ${by > 0 ? "last" : "first"} answer.`);
  const corner = layout.freeCorner();
  const boxOf = (sample) => layout.elementOf(sample).getBoundingClientRect();
  const isInView = (box) =>
    box.bottom > corner.top && box.top < innerHeight && box.right > corner.left && box.left < innerWidth;
  if (current && isInView(boxOf(current))) return next && focusSample(next);
  const drawn = new Set(layout.drawn());
  const inView = shown.filter((sample) => drawn.has(sample) && isInView(boxOf(sample)));
  const target = inView.find((sample) => boxOf(sample).top >= corner.top - 1) ?? inView[0] ?? shown[0];
  if (target) focusSample(target);
}

let lastLeastSure;

/** Open the unchecked answer that the model was least sure of. Asked again there, skip to the one after it. */
function openLeastSure() {
  const isUnchecked = SHOWS.get("not checked");
  const unchecked = (shown.some(isUnchecked) ? shown : samples).filter(isUnchecked);
  unchecked.sort((one, other) => sureness(one) - sureness(other));
  const skipped = reader.wanted === lastLeastSure ? unchecked.indexOf(lastLeastSure) : -1;
  lastLeastSure = unchecked[skipped + 1] ?? unchecked[0];
  return lastLeastSure ? openSample(lastLeastSure) : announce("All answers are checked.");
}

function redrawLabel(changed) {
  for (const sample of changed.row.samples.filter((each) => each.key === changed.key)) layout.redraw(sample);
  if (reader.sample?.key === changed.key) reader.redraw();
  drawProgress();
}
