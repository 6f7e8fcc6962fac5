"use strict";
document.documentElement.classList.add("scripts");

// Sorting. Cells hold what people read, so "2 s" must sort after "300 ms".
const SCALES = { "µs": 1e-6, ms: 1e-3, kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12, k: 1e3, M: 1e6, G: 1e9, T: 1e12 };

function sortKey(cell) {
  const text = cell ? cell.textContent.trim() : "";
  const number = /^(-?[\d,.]+(?:e[-+]?\d+)?)(?:x| (\S+).*)?$/.exec(text);
  return number ? parseFloat(number[1].replaceAll(",", "")) * (SCALES[number[2]] || 1) : text;
}

function sortBy(heading) {
  const table = heading.closest("table");
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const rows = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => {
    if (a === "" || b === "") return (a === "") - (b === "");
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(b));
  });
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  for (const [, row] of rows) table.tBodies[0].append(row);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.textContent = heading.textContent.trim();
  heading.replaceChildren(button);
  heading.addEventListener("click", () => sortBy(heading));
}

// Searching the kernels.
document.getElementById("search").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/);
  const rows = [...document.getElementById("kernel-table").tBodies[0].rows];
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("found").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
});

// Choosing a setting.
const choice = document.getElementById("choice");
function choose() {
  document.querySelectorAll(".account").forEach((account, at) => (account.hidden = at !== choice.selectedIndex));
}
if (choice) {
  choice.addEventListener("change", choose);
  choose();
}

// Lighting up partners. A class o7 names a source op, and l2 a source line.
const marks = (element, kind) => [...element.classList].filter((name) => name[0] === kind && /^.\d+$/.test(name));

function light(exhibit, target) {
  for (const lit of exhibit.querySelectorAll(".lit")) lit.classList.remove("lit");
  const source = target && target.closest(".node, .chip, .code > div");
  if (!source) return;
  const [ops, lines] = [marks(source, "o"), marks(source, "l")];
  const byLine = lines.flatMap((line) => (ops.length ? [`.source .${line}`, `.chip.${line}`] : [`.${line}`]));
  const selectors = [...ops.map((op) => `.${op}`), ...byLine];
  if (selectors.length) for (const partner of exhibit.querySelectorAll(selectors.join())) partner.classList.add("lit");
}

for (const exhibit of document.querySelectorAll(".exhibit")) {
  for (const node of exhibit.querySelectorAll(".node[class*=' o'], .node[class*=' l']")) node.tabIndex = 0;
  for (const type of ["mouseover", "focusin"]) exhibit.addEventListener(type, (event) => light(exhibit, event.target));
  exhibit.addEventListener("mouseleave", () => light(exhibit, null));
}
