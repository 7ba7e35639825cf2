// Sort and filter each board. The table is whole without this script.
document.querySelectorAll(".board").forEach((board, place) => {
  const { element } = Harness;
  const table = board.querySelector(".ranking");
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  const control = (name) => board.querySelector(`[name=${name}]`);
  const columnOf = (key) => headings.findIndex((heading) => heading.dataset.key === key);
  const isFloor = (row) => "floor" in row.dataset;
  const [RANK, NAME, WHISKER] = [0, 1, 2];

  function measure(row, column) {
    const { value, interval, mark } = row.cells[column].dataset;
    if (value === undefined) return null;
    const [low, high] = interval ? interval.split(" ").map(Number) : [+value, +value];
    const tokens = Number(row.cells[columnOf("tokens")].dataset.value);
    return { name: row.cells[NAME].dataset.value + (mark ?? ""), value: +value, low, high, tokens };
  }

  function sort(column, descending) {
    const value = (row) => row.cells[column].dataset.value;
    const order = (a, b) => (column === NAME ? value(a).localeCompare(value(b)) : value(a) - value(b));
    const known = rows.filter((row) => value(row) !== undefined).sort((a, b) => (descending ? order(b, a) : order(a, b)));
    // A marked score takes no rank, so it follows those that do.
    const isMarked = (row) => "mark" in row.cells[column].dataset;
    known.sort((a, b) => isMarked(a) - isMarked(b));
    table.tBodies[0].append(...known, ...rows.filter((row) => value(row) === undefined));
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
  }

  function drawRanks(column) {
    for (const row of rows) {
      const [rank, first, last] = (row.cells[column].dataset.rank ?? "–").split(" ");
      const places = first !== last && element("small", { title: "The places that it could hold" }, `${first}–${last}`);
      row.cells[RANK].replaceChildren(element("b", {}, rank), places || "");
    }
  }

  function drawWhiskers(column) {
    const measured = rows.map((row) => measure(row, column)).filter(Boolean);
    const [low, high] = [Math.min(...measured.map((each) => each.low)), Math.max(...measured.map((each) => each.high))];
    const at = (value) => (100 * (value - low)) / (high - low || 1);
    const floors = rows.filter(isFloor).map((row) => measure(row, column)).filter(Boolean);
    headings[WHISKER].textContent = `${headings[column].textContent.replace(/ [↑↓]$/, "")} and the floors`;
    for (const row of rows) {
      const own = measure(row, column);
      const marks = floors.map((floor) => element("i", { class: "line", style: `left:${at(floor.value)}%` }));
      if (own) {
        marks.push(element("i", { class: "range", style: `left:${at(own.low)}%;right:${100 - at(own.high)}%` }));
        marks.push(element("i", { class: "dot", style: `left:${at(own.value)}%` }));
      }
      row.cells[WHISKER].replaceChildren(element("div", { "aria-hidden": "true" }, marks));
    }
  }

  function drawScatter(column) {
    const figure = board.querySelector(".scatter");
    const measured = (keep) => rows.filter(keep).map((row) => measure(row, column)).filter(Boolean);
    const points = measured((row) => !row.hidden).filter((point) => point.tokens > 0);
    const title = `${control("metric").selectedOptions[0].textContent} against tokens`;
    figure.hidden = !points.length;
    if (figure.hidden) return;
    figure.firstElementChild.textContent = title;
    const area = figure.lastElementChild;
    area.replaceChildren(Harness.scatter(points, measured(isFloor), title, area.clientWidth));
  }

  function draw() {
    const column = columnOf(control("metric").value);
    const matches = (row, field) => [row.dataset[field], ""].includes(control(field).value);
    for (const row of rows) row.hidden = !isFloor(row) && !(matches(row, "model") && matches(row, "family"));
    headings.forEach((heading, at) => {
      for (const row of table.rows) {
        row.cells[at].hidden = "minor" in heading.dataset && at !== column && !control("all")?.checked;
        row.cells[at].classList.toggle("chosen", at === column);
      }
    });
    for (const level of ["tight", "tighter"]) table.classList.remove(level);
    for (const level of ["tight", "tighter"]) table.classList.toggle(level, table.offsetWidth > table.parentElement.clientWidth);
    // What the keyboard reaches must not lie under the columns that stay in view.
    table.parentElement.style.scrollPaddingLeft = `${headings[RANK].offsetWidth + headings[NAME].offsetWidth + 6}px`;
    if (column >= 0) [drawRanks, drawWhiskers, drawScatter].forEach((part) => part(column));
  }

  // The address is the only record of the view. A later board's names there end in its number.
  const own = (name) => name + (place ? place + 1 : "");
  const asked = (name) => Harness.state().get(own(name)) ?? "";
  const bestFirst = (column) => ["higher", "neither"].includes(headings[column].dataset.better);

  function follow() {
    const [metric, sorted] = [`m:${asked("rank")}`, asked("sort")];
    control("metric").value = columnOf(metric) < 0 ? board.dataset.sort : metric;
    for (const name of ["model", "family"]) {
      control(name).value = asked(name);
      control(name).selectedIndex = Math.max(control(name).selectedIndex, 0);
    }
    if (control("all")) control("all").checked = Boolean(asked("all"));
    const column = columnOf(columnOf(sorted) < 0 ? control("metric").value : sorted);
    if (column >= 0) sort(column, bestFirst(column) !== Boolean(asked("reverse")));
    draw();
  }

  function choose(changes) {
    Harness.remember(Object.fromEntries(Object.entries(changes).map(([name, value]) => [own(name), value])));
    follow();
  }

  // On a narrow screen, bring the ranked column beside the names.
  function showRanked() {
    const [chosen, area] = [headings[columnOf(control("metric").value)], table.parentElement];
    const isInSight = !chosen || chosen.offsetLeft + chosen.offsetWidth <= area.clientWidth;
    area.scrollLeft = isInSight ? 0 : chosen.offsetLeft - headings[RANK].offsetWidth - headings[NAME].offsetWidth;
  }

  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => {
      const { key } = heading.dataset;
      const reverse = heading.hasAttribute("aria-sort") && !asked("reverse") ? "1" : "";
      choose(key.startsWith("m:") ? { rank: key.slice(2), sort: "", reverse } : { sort: key, reverse });
    });
  }
  board.querySelector(".controls").addEventListener("change", ({ target }) => {
    if (target.name !== "metric") return choose({ [target.name]: target.type === "checkbox" ? target.checked && "1" : target.value });
    choose({ rank: target.value.slice(2), sort: "", reverse: "" });
    showRanked();
  });
  // A browser leaves in place what is partly in view, even if the names cover its start.
  table.addEventListener("focusin", ({ target }) => {
    if (target.closest("th, td").cellIndex > NAME && target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  addEventListener("resize", draw);
  // On going back, a browser refills the controls by itself, after this script has run.
  for (const kind of ["hashchange", "pageshow"]) addEventListener(kind, follow);
  follow();
  showRanked();
});
