function () {
  // A link ending in #case=ID shows that case alone, and printing shows every row.
  const table = this.api(), box = table.table().container().closest(".rows"), notice = box.querySelector(".only");
  if (box.dataset.ready) return;
  box.dataset.ready = "yes";
  function follow() {
    const hash = location.hash.startsWith("#case=") ? location.hash : null;
    const isMine = (_, row) => row[0].includes(`href="${hash}"`);
    const found = hash && table.rows((_, row) => isMine(_, row)).any();
    table.search.fixed("case", found ? isMine : null);
    if (hash) table.search("");
    table.draw();
    notice.hidden = !hash;
    notice.firstChild.textContent = found ? "Showing one case. " : "That case has no row in this table. ";
    if (hash) box.scrollIntoView();
  }
  addEventListener("hashchange", follow);
  notice.lastChild.addEventListener("click", (event) => { event.preventDefault(); location.hash = "all"; });
  if (location.hash) setTimeout(follow);
  let length;
  addEventListener("beforeprint", () => { length = table.page.len(); table.page.len(-1).draw(); });
  addEventListener("afterprint", () => table.page.len(length).draw());
}
