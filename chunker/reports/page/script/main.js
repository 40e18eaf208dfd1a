// Draws the page, and connects its parts.

function listen() {
  labelListeners.push(store, redrawLabel);
  followOtherTabs(redrawLabel);
  for (const each of document.querySelectorAll("[data-command]")) each.onclick = () => COMMANDS[each.dataset.command]();
  for (const name of ["filter", "show", "order"]) {
    byId(name).oninput = ({ target }) => changeView({ [name]: target.value });
  }
  for (const name of ["document", "question"]) {
    byId(name).oninput = ({ target }) => changeView({ [name]: target.value, mode: "list" });
  }
  byId("search").oninput = () => reader.searchAnew();
  byId("selected").onmousedown = (event) => event.preventDefault(); // which would end the selection
  byId("help").onclick = ({ target }) => target === byId("help") && target.close();
  document.onselectionchange = () => reader.sample && reader.selection.update();
  addEventListener("keydown", onKey);
  addEventListener("click", dropStrayClick, { capture: true });
  addEventListener("resize", () => reader.followWidth());
  addEventListener("popstate", () => drawView());
  addEventListener("beforeprint", () => layout.lazy.drawFirst(Infinity));
  addEventListener("beforeunload", (event) => samples.some(isUnsaved) && event.preventDefault());
}

await restoreLabels();
byId("waiting").remove();
byId("app").hidden = false;
drawNames();
drawProgress();
drawSummary((show) => changeView({ show }));
drawLegend();
fillMenus();
listen();
await drawView();
