"use strict";

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A chart says which mark is under the pointer, and the arrow keys step through its marks.
function explain(figure) {
  const marks = [...figure.querySelectorAll(".mark")];
  if (!marks.length) return;
  const caption = make("figcaption", { ariaLive: "polite" }, "Point at the chart, or use the arrow keys.");
  let current = -1;
  function choose(number) {
    marks[current]?.classList.remove("current");
    current = number;
    marks[current].classList.add("current");
    caption.textContent = marks[current].querySelector("title").textContent;
  }
  function showItsRow() {
    const row = current >= 0 && marks[current].dataset.row && document.getElementById(marks[current].dataset.row);
    if (!row) return;
    document.querySelector(".picked")?.classList.remove("picked");
    row.classList.add("picked");
    row.scrollIntoView({ block: "center" });
  }
  marks.forEach((mark, number) => {
    mark.onpointerenter = () => choose(number);
    mark.onclick = () => (choose(number), showItsRow());
  });
  figure.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) choose(Math.min(marks.length - 1, Math.max(0, current + step)));
    if (event.key === "Enter") showItsRow();
  };
  figure.tabIndex = 0;
  figure.append(caption);
}

// A table folds by its groups. Sorted or searched, it is a flat list without them.
function explore(section) {
  const body = section.querySelector("tbody");
  const titles = [...section.querySelectorAll("th")];
  const parents = [];
  const rows = [...body.rows].map((element) => {
    const level = Number(element.style.getPropertyValue("--level"));
    const text = [...element.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    const row = { element, text, parent: parents[level - 1], isGroup: element.classList.contains("group") };
    parents[level] = row;
    return row;
  });
  const groups = rows.filter((row) => row.isGroup);
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const count = make("span", { className: "dim", ariaLive: "polite" });
  let sorted = null;

  function valueOf(row) {
    const cell = row.element.cells[sorted.column];
    const text = cell.dataset.value ?? cell.textContent;
    return text !== "" && !isNaN(text) ? Number(text) : text;
  }
  function inOrder() {
    if (!sorted) return rows;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
    const pairs = rows.map((row) => [valueOf(row), row]);
    return pairs.sort(([a], [b]) => sorted.sign * compare(a, b)).map(([, row]) => row);
  }
  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const isFlat = Boolean(sorted || words.length);
    for (const row of rows) {
      row.isFolded = !isFlat && Boolean(row.parent) && (row.parent.isFolded || !row.parent.isOpen);
      row.element.classList.toggle("folded", row.isFolded);
      row.element.hidden = isFlat && (row.isGroup || !words.every((word) => row.text.includes(word)));
      if (row.isGroup) row.button.ariaExpanded = row.isOpen;
    }
    const shown = rows.filter((row) => !row.isGroup && !row.element.hidden).length;
    count.textContent = `${shown} of ${rows.length - groups.length} rows`;
    body.classList.toggle("flat", isFlat);
  }
  function sort(order) {
    sorted = order;
    titles.forEach((title, column) => {
      title.ariaSort = column !== order?.column ? null : order.sign < 0 ? "descending" : "ascending";
    });
    body.append(...inOrder().map((row) => row.element));
    show();
  }
  function openAll(isOpen) {
    groups.forEach((row) => (row.isOpen = isOpen));
    search.value = "";
    sort(null);
  }

  titles.forEach((title, column) => {
    const first = title.classList.contains("left") ? 1 : -1; // names from A, numbers from the largest
    function turn() {
      if (sorted?.column !== column) sort({ column, sign: first });
      else sort(sorted.sign === first ? { column, sign: -first } : null);
    }
    title.append(make("button", { onclick: turn }, ...title.childNodes));
  });
  const hasFewAtTheTop = groups.filter((row) => !row.parent).length < 3;
  const hasArithmetic = Boolean(body.querySelector("small"));
  for (const row of groups) {
    const cell = row.element.cells[0];
    row.isOpen = rows.length <= 40 || hasArithmetic || (hasFewAtTheTop && !row.parent);
    row.button = make("button", { onclick: () => ((row.isOpen = !row.isOpen), show()) }, ...cell.childNodes);
    cell.append(row.button);
  }
  const buttons = groups.length ? [["Open all", true], ["Close all", false]] : [];
  const made = buttons.map(([text, isOpen]) => make("button", { onclick: () => openAll(isOpen) }, text));
  search.oninput = show;
  section.querySelector("h2").after(make("div", { className: "controls" }, search, ...made, count));
  show();
}

document.querySelectorAll("figure").forEach(explain);
document.querySelectorAll(".explorer").forEach(explore);
for (const graph of document.querySelectorAll(".graph")) graph.scrollLeft = (graph.scrollWidth - graph.clientWidth) / 2;
