// Lets the table of labels sort and filter. The page reads the same without this.
const table = document.getElementById("labels");
const rows = [...table.tBodies[0].rows];
const headings = [...table.tHead.rows[0].cells];
const textOf = (row, column) => row.cells[column].textContent.trim();

function sortBy(column) {
  const sign = headings[column].ariaSort === "ascending" ? -1 : 1;
  const numberOf = (row) => parseFloat(textOf(row, column).replaceAll(",", ""));
  const byName = (a, b) => sign * textOf(a, 0).localeCompare(textOf(b, 0), "en", { numeric: true });
  // A dash is no number, and goes last either way.
  const byNumber = (a, b) =>
    isNaN(numberOf(a)) - isNaN(numberOf(b)) || sign * (numberOf(a) - numberOf(b)) || 0;
  table.tBodies[0].replaceChildren();
  for (const row of [...rows].sort(column ? byNumber : byName)) table.tBodies[0].append(row);
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[column].ariaSort = sign > 0 ? "ascending" : "descending";
}

if (rows.length > 1) {
  headings.forEach((heading, column) => {
    // In print, Chromium does not repeat headings that hold a real button.
    const button = document.createElement("span");
    Object.assign(button, { role: "button", tabIndex: 0, textContent: heading.textContent });
    button.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      sortBy(column);
    });
    heading.replaceChildren(button);
    heading.addEventListener("click", () => sortBy(column));
  });
  const filter = document.createElement("input");
  Object.assign(filter, { type: "search", placeholder: "Filter by name", ariaLabel: "Filter by name" });
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !textOf(row, 0).toLowerCase().includes(wanted);
  });
  table.parentElement.before(filter);
}
