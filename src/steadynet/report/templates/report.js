"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });
// In both sort directions, numeric cells come first, then text, then empty cells.
const CellType = { NUMBER: 0, TEXT: 1, EMPTY: 2 };
const COLLAPSED_ROW_COUNT = 3;

function getDataRows(body) {
  return [...body.querySelectorAll("tr:not(.group)")];
}

// The first child excludes the confidence interval in a cell's <small> element.
function getCellText(cell) {
  return cell.firstChild?.textContent ?? "";
}

function getSortKey(cell) {
  const text = getCellText(cell);
  const number = Number(text.replaceAll(",", "").replace("inf", "Infinity"));
  if (text === "") return { type: CellType.EMPTY, text };
  if (Number.isNaN(number)) return { type: CellType.TEXT, text };
  return { type: CellType.NUMBER, number };
}

function compareValues(a, b) {
  return a.type === CellType.NUMBER ? a.number - b.number : collator.compare(a.text, b.text);
}

function sortRows(table, header) {
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  for (const cell of header.parentElement.cells) cell.ariaSort = null;
  header.ariaSort = direction > 0 ? "ascending" : "descending";
  for (const body of table.tBodies) {
    const entries = getDataRows(body).map((row) => ({ row, ...getSortKey(row.cells[header.cellIndex]) }));
    entries.sort((a, b) => a.type - b.type || direction * compareValues(a, b));
    body.append(...entries.map((entry) => entry.row));
  }
}

// Hide the rows that the filters exclude, and all but the first rows of each collapsed group.
function filterRows(table, form) {
  const query = form.querySelector("input").value.trim().toLowerCase();
  const activeFilters = [...form.querySelectorAll("select")].filter((select) => select.selectedIndex > 0);
  let matchCount = 0;
  for (const body of table.tBodies) {
    const title = body.querySelector(".group strong")?.textContent ?? "";
    const badge = body.querySelector(".group [data-badge]")?.textContent;
    const toggle = body.querySelector(".group button");
    const isCollapsed = toggle?.ariaExpanded === "false";
    let groupMatchCount = 0;
    for (const row of getDataRows(body)) {
      const texts = [...row.cells].map(getCellText);
      const matchesQuery = [title, ...texts].some((text) => text.toLowerCase().includes(query));
      const matchesFilters = activeFilters.every(
        (select) => ("groupFilter" in select.dataset ? badge : texts[select.dataset.columnIndex]) === select.value,
      );
      const isMatch = matchesQuery && matchesFilters;
      groupMatchCount += isMatch;
      row.hidden = !isMatch || (isCollapsed && groupMatchCount > COLLAPSED_ROW_COUNT);
    }
    matchCount += groupMatchCount;
    body.hidden = groupMatchCount === 0;
    if (toggle) {
      toggle.hidden = groupMatchCount <= COLLAPSED_ROW_COUNT;
      toggle.textContent = isCollapsed ? `Show ${groupMatchCount}` : "Show fewer";
    }
  }
  const rowCount = table.querySelectorAll("tbody tr:not(.group)").length;
  form.querySelector("output").value = `${matchCount} of ${rowCount}`;
}

for (const card of document.querySelectorAll(".table")) {
  const table = card.querySelector("table");
  const headers = [...table.tHead.rows[0].cells];
  for (const header of headers) header.addEventListener("click", () => sortRows(table, header));
  if (card.matches(".full-width")) {
    // On narrow screens, report.css stacks the cells of each row and shows data-label before each.
    for (const cell of table.querySelectorAll("td")) {
      cell.dataset.label = headers[cell.cellIndex].textContent;
    }
  }
  const form = card.querySelector("form");
  if (form) {
    form.hidden = false;
    form.addEventListener("input", () => filterRows(table, form));
    form.addEventListener("submit", (event) => event.preventDefault());
    table.tHead.addEventListener("click", () => filterRows(table, form));
    for (const toggle of table.querySelectorAll(".group button")) {
      toggle.addEventListener("click", () => {
        toggle.ariaExpanded = String(toggle.ariaExpanded === "false");
        filterRows(table, form);
      });
    }
    filterRows(table, form);
  }
}
