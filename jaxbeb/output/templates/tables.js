// A click on a heading sorts its table: numbers from the largest, text from the first.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const heading of document.querySelectorAll("table.sortable th")) {
  const sort = () => {
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return { row, text: cell.textContent, number: parseFloat(cell.dataset.key ?? cell.textContent) };
    });
    const numeric = !heading.classList.contains("name") && rows.some(({ number }) => !isNaN(number));
    const previous = heading.getAttribute("aria-sort");
    const rising = previous ? previous === "descending" : !numeric;
    const value = ({ number }) => (isNaN(number) ? -Number.MAX_VALUE : number);
    rows.sort((a, b) => (rising ? 1 : -1) * (numeric ? value(a) - value(b) : collator.compare(a.text, b.text)));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    for (const { row } of rows) body.append(row);
  };
  heading.tabIndex = 0;
  heading.addEventListener("click", sort);
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sort());
}
