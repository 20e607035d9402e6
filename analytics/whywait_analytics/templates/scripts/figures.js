// Each figure's chart, its rows, and the buttons that save them.

const SUBTITLE = document.body.dataset.subtitle;
const FOLDED_ROWS = 12, EXPORT_WIDTH = 720, PNG_SCALE = 3;
// What a spreadsheet would run as a formula, as in spreadsheet.py.
const FORMULA = /^(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?$)[=+\-@\t\r]/;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function download(name, blob) {
  element("a", {download: name, href: URL.createObjectURL(blob)}).click();
}

function csvCell(value) {
  const text = typeof value === "string" && FORMULA.test(value) ? `'${value}` : String(value ?? "");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

class Figure {
  constructor(source) {
    const {name, title, spec, columns, texts, rows} = JSON.parse(source.querySelector("script").textContent);
    const unpack = value => Array.isArray(value) ? texts[value[0]] : value;
    Object.assign(this, {source, name, title, spec, columns});
    this.frame = source.closest("figure");
    this.chart = spec && this.frame.querySelector(".chart");
    this.whole = {
      rows: rows.map(row => Object.fromEntries(row.map((value, place) => [columns[place], unpack(value)]))),
      sql: source.querySelector("pre").textContent,
      choice: "",
    };
    const button = format => element("button", {onclick: () => this.save(format), title: `Save as ${format}`}, format);
    source.append(element("span", {className: "saves"}, ...(spec ? ["CSV", "SVG", "PNG"] : ["CSV"]).map(button)));
    source.querySelector("details").addEventListener("toggle", () => this.listRows());
  }

  // `shown` has the rows, their SQL and the choice of jobs in words, and may have a reason to draw nothing.
  async show(shown = this.whole) {
    this.shown = shown;
    this.source.querySelector("pre").textContent = shown.sql;
    this.frame?.querySelector(".choice")?.replaceChildren(shown.choice);
    this.listRows();
    if (!this.chart) return;
    Object.assign(this.chart, {role: "img", ariaLabel: `${this.title}. Its rows are under Data and SQL.`});
    this.drawn?.finalize();
    if (shown.nothing) this.chart.replaceChildren(element("p", {className: "hint"}, shown.nothing));
    else this.drawn = await this.draw(this.chart, {background: "transparent"});
    this.width = this.chart.clientWidth;
  }

  draw(where, overrides) {
    const height = Math.round(this.spec.usermeta?.rowHeight * this.shown.rows.length) || this.spec.height;
    const spec = structuredClone({datasets: {rows: this.shown.rows}, ...this.spec, height, ...overrides});
    return vegaEmbed(where, spec, {renderer: "svg", actions: false});
  }

  cells() {
    return this.shown.rows.map(row => this.columns.map(column => row[column]));
  }

  listRows() {
    const line = (tag, cells) => element("tr", {}, ...cells.map(cell => element(tag, {}, cell ?? "")));
    const lines = this.source.querySelector("details").open ? [line("th", this.columns), ...this.cells().map(cells => line("td", cells))] : [];
    this.source.querySelector(".raw").replaceChildren(element("table", {}, ...lines));
  }

  async save(format) {
    const name = `${this.name}.${format.toLowerCase()}`;
    if (format === "CSV") {
      const lines = [this.columns, ...this.cells()].map(cells => cells.map(csvCell).join(",") + "\n");
      return download(name, new Blob(lines, {type: "text/csv"}));
    }
    const title = {text: this.title, subtitle: [SUBTITLE, this.shown.choice].filter(Boolean).join(": ")};
    const {view} = await this.draw(element("div", {}), {width: EXPORT_WIDTH, title});
    if (format === "SVG") download(name, new Blob([await view.toSVG()], {type: "image/svg+xml"}));
    else (await view.toCanvas(PNG_SCALE)).toBlob(blob => download(name, blob));
    view.finalize();
  }
}

function foldLongTable(body) {
  if (body.rows.length <= FOLDED_ROWS + 3) return;
  const hidden = [...body.rows].slice(FOLDED_ROWS);
  const button = element("button", {className: "more"}, `Show all ${body.rows.length} rows`);
  hidden.forEach(row => row.classList.add("folded"));
  button.onclick = () => {
    hidden.forEach(row => row.classList.remove("folded"));
    button.remove();
  };
  body.closest(".scroll").after(button);
}

// Drawings take turns, so that a quick second choice cannot be overtaken by the first.
let drawing = Promise.resolve(), pending = 0;
function inTurn(work) {
  document.body.ariaBusy = String(++pending > 0);
  drawing = drawing.then(work).catch(console.error).finally(() => document.body.ariaBusy = String(--pending > 0));
}

const FIGURES = [...document.querySelectorAll(".source")].map(source => new Figure(source));
document.querySelectorAll(".scroll:not(.paged) > table > tbody").forEach(foldLongTable);
document.querySelectorAll(".scroll").forEach(box => box.tabIndex = 0);  // so that keys can scroll it
inTurn(async () => {
  for (const figure of FIGURES) {
    await figure.show();
    if (figure.chart) await new Promise(resume => setTimeout(resume));  // The first screen need not wait for the rest.
  }
});

// Some browsers give a folded chart no width.
document.addEventListener("toggle", ({target}) => inTurn(async () => {
  for (const figure of FIGURES.filter(({chart}) => chart && target.open && target.contains(chart))) {
    if (figure.width !== figure.chart.clientWidth) await figure.show(figure.shown);
  }
}), true);

function unfold(hash) {
  const fold = document.getElementById(hash.slice(1))?.querySelector(":scope > details");
  if (fold) fold.open = true;
}
unfold(location.hash);
document.addEventListener("click", ({target}) => unfold(target.closest("a[href^='#']")?.hash ?? ""));
