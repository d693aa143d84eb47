// Adds what markup cannot do: sorting, filtering, and unfolding what a link leads to.
// The page is complete without it. It never turns text into markup.
"use strict";

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function makeSortable(table) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  const compare = (a, b) =>
    "key" in a.dataset ? a.dataset.key - b.dataset.key : collator.compare(a.textContent, b.textContent);

  headings.forEach((heading, column) => {
    const button = element("button", { type: "button", textContent: heading.textContent });
    heading.replaceChildren(button);
    button.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
    });
  });
}

// Returns a function that shows all rows again.
function addFilter(container, table) {
  const rows = [...table.tBodies[0].rows];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  const input = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the connections" });
  const status = element("output", { className: "note" });
  const apply = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    status.value = input.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} match` : "";
  };
  input.addEventListener("input", apply);
  container.prepend(input, status);
  return () => {
    input.value = "";
    apply();
  };
}

const connections = document.querySelector(".sortable table");
if (connections) makeSortable(connections);
const clearFilter = connections && addFilter(connections.closest(".sortable"), connections);

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.hidden) clearFilter();
  const innermost = target.matches("div") ? target.firstElementChild : target;
  for (let fold = innermost.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  target.scrollIntoView();
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link) reveal(link.getAttribute("href"));
});
reveal(location.hash);
