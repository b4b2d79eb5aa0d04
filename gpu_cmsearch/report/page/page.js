"use strict";
// Users' text reaches the page only as text nodes and as values of `title`.

const PAGE = 100;
const FEW = 10; // A longer list would push the next domain out of sight, so it starts closed.
const WIDTH = 60;
const byId = (id) => document.getElementById(id);
const summary = JSON.parse(byId("summary").textContent);
const similar = new Set(summary.similar);
const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
const span = (first, last) => (first ? `${first}–${last}` : "");

const queries = summary.queries.map(([id, description, length, pack, place, found]) => {
  const regions = found.map(([first, last, evalue, target, about, code, name], number) => ({
    first, last, evalue, target, about, code, name, number,
    title: name || code || target,
    weak: Number(evalue) > summary.confident,
  }));
  const domains = regions.filter((region) => !region.weak);
  const evalue = Math.min(...regions.map((region) => Number(region.evalue)));
  return { id, description, length, pack, place, regions, domains, evalue };
});
const view = { page: 0, sort: null, way: 1, rows: queries };
const shown = (query) => (byId("weak").checked ? query.regions : query.domains);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const text = (value) => make("bdi", "", value);

const opened = new Map();
function unpack(element) {
  if (!opened.has(element)) {
    const bytes = Uint8Array.from(atob(element.textContent), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    opened.set(element, new Response(stream).json());
  }
  return opened.get(element);
}

// A row whose first cell is a button, which shows or hides `fill()` below it.
function expandable(name, cells, fill) {
  const button = make("button", "", text(name));
  const row = make("tr", "row", make("td", "", button), ...cells);
  const cell = make("td");
  const inside = make("tr", "inside", cell);
  cell.colSpan = cells.length + 1;
  button.title = name;
  button.ariaExpanded = "false";
  row.addEventListener("click", async () => {
    const open = row.classList.toggle("open");
    button.ariaExpanded = String(open);
    if (!open) return inside.remove();
    row.after(inside);
    cell.replaceChildren(...(await fill()));
  });
  return row;
}

function box(region, ...children) {
  const element = make("span", region.weak ? "domain weak" : "domain", ...children);
  let hash = 0;
  for (const letter of region.code || region.target) hash = (hash * 47 + letter.codePointAt(0)) % 3599;
  element.style.setProperty("--hue", (hash * 137) % 360);
  return element;
}

function drawing(query) {
  const length = query.length || Math.max(1, ...query.regions.map((region) => region.last));
  const chain = make("div", "chain");
  for (const region of shown(query)) {
    const element = box(region, text(region.title));
    const [first, last] = region.first ? [region.first, region.last] : [1, length];
    element.style.left = `${(100 * (first - 1)) / length}%`;
    element.style.width = `${(100 * (last + 1 - first)) / length}%`;
    element.title = `${span(region.first, region.last)} ${region.title}, E = ${region.evalue}`;
    chain.append(element);
  }
  return chain;
}

function hitOf([number, labelled, evalue, direct, ranges, runs, path, copies], rank, sequence, targets) {
  const [id, label, code, name, description, theirs] = targets[number];
  const rows = ["", ""];
  const at = [ranges[0] - 1, ranges[2] - 1];
  runs.forEach((run, n) => {
    [sequence, theirs].forEach((residues, side) => {
      const size = Math.abs(run);
      const gap = n % 2 && (run < 0) === (side === 0);
      rows[side] += gap ? "-".repeat(size) : residues.slice(at[side], (at[side] += size));
    });
  });
  const middle = Array.from(rows[0], (a, n) =>
    a === rows[1][n] ? a : similar.has(a + rows[1][n]) ? "+" : " ").join("");
  const identity = middle.replace(/[+ ]/g, "").length / middle.length;
  const group = labelled ? { label, code, name } : { label: "", code: "", name: "" };
  direct = direct === "inf" ? "" : direct;
  return { id, description, ...group, rank, evalue, direct, ranges, rows, middle, identity, path, copies };
}

function alignment(hit) {
  if (!hit.middle) return make("p", "note", "No alignment: a sequence is unknown, or nothing aligns.");
  const at = [hit.ranges[0], hit.ranges[2]];
  const blocks = [];
  for (let first = 0; first < hit.middle.length; first += WIDTH) {
    const [ours, theirs] = ["query ", "target"].map((name, side) => {
      const letters = hit.rows[side].slice(first, first + WIDTH);
      const start = String(at[side]).padStart(6);
      at[side] += letters.replaceAll("-", "").length;
      return `${name} ${start} ${letters} ${at[side] - 1}`;
    });
    blocks.push([ours, " ".repeat(14) + hit.middle.slice(first, first + WIDTH), theirs].join("\n"));
  }
  return make("pre", "", blocks.join("\n\n"));
}

// A node of the structure network is the complement of its protein's number.
function route(query, hit, targets) {
  const line = make("p", "path", "Reached by ", text(query.id));
  hit.path.forEach((node, n) => {
    const before = hit.path[n - 1];
    if (before === ~node) return;
    const edge = !n ? "direct hit" : node >= 0 ? "similar sequence" : before < 0 ? "similar structure" : "link";
    line.append(make("span", "edge", `— ${edge} →`), text(targets[node < 0 ? ~node : node][0]));
  });
  return line;
}

function hitTable(query, hits, targets) {
  const numbers = ["Rank", "E-value", "Direct E", "Identity", "In query", "In target", "Copies"];
  const head = make("tr", "", make("th", "", "Target"), ...numbers.map((name) => make("th", "number", name)));
  head.append(make("th", "", "Label and description"));
  const rows = hits.map((hit) => {
    const identity = hit.middle ? `${Math.round(100 * hit.identity)}%` : "";
    const ranges = [span(...hit.ranges.slice(0, 2)), span(...hit.ranges.slice(2))];
    const cells = [hit.rank, hit.evalue, hit.direct || (hit.path.length ? "inferred" : ""), identity, ...ranges];
    cells.push(hit.copies > 1 ? hit.copies.toLocaleString("en") : "");
    const about = make("td", "", text(hit.label), " ", make("span", "note", text(hit.description)));
    about.title = hit.description;
    const fill = () => [...(hit.path.length ? [route(query, hit, targets)] : []), alignment(hit)];
    return expandable(hit.id, [...cells.map((cell) => make("td", "number", cell)), about], fill);
  });
  return make("table", "", make("thead", "", head), make("tbody", "", ...rows));
}

function regionSection(query, region, hits, targets) {
  const where = region.first ? `Residues ${span(region.first, region.last)}: ` : "";
  const note = make("span", "note", ` E = ${region.evalue}${region.weak ? ", weak" : ""}`);
  const section = make("section", "", make("h2", "", box(region), where, text(region.title), note));
  const groups = new Map();
  for (const hit of hits) groups.set(hit.code, groups.get(hit.code) ?? []).get(hit.code).push(hit);
  for (const [code, members] of groups) {
    const name = code ? `${code} ${members[0].name}` : groups.size > 1 ? "No superfamily" : "Hits";
    const best = make("span", "note", ` ${count(members.length, "hit")}, the best `);
    best.append(text(members[0].id), ` at E = ${members[0].evalue}`);
    const group = make("details", "", make("summary", "", text(name), best));
    group.addEventListener("toggle", () => group.append(hitTable(query, members, targets)), { once: true });
    group.open = members[0] === hits[0] && (members.length <= FEW || query.domains.length < 2);
    section.append(group);
  }
  return section;
}

async function details(query) {
  const pack = document.querySelectorAll("script.pack")[query.pack];
  const [found, targets] = await Promise.all([unpack(pack), unpack(byId("targets"))]);
  const [sequence, lists] = found[query.place];
  const regions = query.domains.length ? shown(query) : query.regions;
  const sections = regions.map((region) => {
    const hits = lists[region.number].map((row, n) => hitOf(row, n + 1, sequence, targets));
    return regionSection(query, region, hits, targets);
  });
  return sections.length ? sections : [make("p", "note", "No hit.")];
}

function queryRow(query) {
  const best = query.regions.find((region) => Number(region.evalue) === query.evalue);
  const numbers = [query.length ? query.length.toLocaleString("en") : "", query.domains.length, best?.evalue ?? ""];
  const cells = [...numbers.map((value) => make("td", "number", value)), make("td", "", drawing(query))];
  const row = expandable(query.id, cells, () => details(query));
  const note = make("div", "note", text(query.description));
  note.title = query.description;
  row.firstChild.append(note);
  return row;
}

function draw() {
  const first = view.page * PAGE;
  const rows = view.rows.slice(first, first + PAGE);
  byId("rows").replaceChildren(...rows.map(queryRow));
  const all = count(view.rows.length, "query", "queries");
  byId("shown").textContent = rows.length ? `${first + 1}–${first + rows.length} of ${all}` : "No query matches.";
  byId("previous").disabled = !view.page;
  byId("next").disabled = first + PAGE >= view.rows.length;
}

const collator = new Intl.Collator("en", { numeric: true });
const firstName = (query) => shown(query)[0]?.title ?? "";
const ORDERS = {
  query: (a, b) => collator.compare(a.id, b.id),
  length: (a, b) => a.length - b.length,
  domains: (a, b) => a.domains.length - b.domains.length,
  evalue: (a, b) => (a.evalue > b.evalue) - (a.evalue < b.evalue),
  name: (a, b) => !firstName(a) - !firstName(b) || collator.compare(firstName(a), firstName(b)),
};

function select() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  view.rows = queries.filter((query) => {
    if (byId("found").checked && !query.domains.length) return false;
    if (!words.length) return true;
    const about = shown(query).flatMap((region) => [region.code, region.name, region.target, region.about]);
    const all = [query.id, query.description, ...about].join("\n").toLowerCase();
    return words.every((word) => all.includes(word));
  });
  if (view.sort) view.rows.sort((a, b) => view.way * ORDERS[view.sort](a, b));
  view.page = 0;
  draw();
}

for (const id of ["search", "found", "weak"]) byId(id).addEventListener("input", select);
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    view.page += step;
    draw();
    byId("queries").scrollIntoView();
  });
}
for (const button of document.querySelectorAll("[data-sort]")) {
  button.addEventListener("click", () => {
    view.way = view.sort === button.dataset.sort ? -view.way : 1;
    view.sort = button.dataset.sort;
    document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    button.parentNode.ariaSort = view.way > 0 ? "ascending" : "descending";
    select();
  });
}

const domains = queries.reduce((sum, query) => sum + query.domains.length, 0);
const annotated = queries.filter((query) => query.domains.length).length;
byId("totals").textContent =
  `${count(domains, "domain")} at E ≤ ${summary.confident}, in ${annotated.toLocaleString("en")} of ` +
  `${count(queries.length, "query", "queries")}. Click a query for its hits, and a hit for its alignment.`;
select();
if (queries.length === 1) byId("rows").firstChild?.click();
