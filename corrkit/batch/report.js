// Draws the report from the JSON in the page. Text only ever becomes text nodes and attributes.
"use strict";

const PAGE = 100;
const STATUSES = {all: "All", fail: "Fail", error: "Error", unknown: "Unknown", pass: "Pass", none: "Analysed"};
const SVG_TAGS = new Set(["svg", "path", "polyline", "text"]);

const byId = id => document.getElementById(id);
const {layouts, rows} = JSON.parse(byId("results").textContent);  // the worst first
const recipes = [...new Set(rows.map(row => row.recipe))].sort();
const words = new Intl.Collator(undefined, {numeric: true});
const view = {status: "all", sort: null, sign: 1, page: 0};

function make(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(child => child != null && child !== false));
  return element;
}

const link = (row, file) => `./${encodeURIComponent(row.folder)}/${encodeURIComponent(file)}`;
const count = number => number.toLocaleString("en");

function formatted(value, digits) {
  if (value == null) return "";
  if (Array.isArray(value)) return value.includes(null) ? "" : value.map(v => formatted(v, digits)).join(", ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value;
  if (digits != null) return value.toFixed(digits).replace(/^-(?=[0.]*$)/, "");
  if (Math.abs(value) >= 100) return value.toFixed(0);
  return value && Math.abs(value) < 1e-4 ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

function clock(seconds) {
  const tenths = Math.round(Math.abs(seconds) * 10), two = number => String(number).padStart(2, "0");
  const hours = Math.floor(tenths / 36000), minutes = Math.floor(tenths / 600) % 60;
  const rest = two(Math.floor(tenths / 10) % 60) + (tenths % 10 ? `.${tenths % 10}` : "");
  return `${seconds < 0 ? "-" : ""}${hours ? `${hours}:${two(minutes)}` : minutes}:${rest}`;
}

function described({start, end, label, verdict, lane}) {
  return `${lane && `${lane}, `}${clock(start)} to ${clock(end)}: ${label}${verdict ? ` (${verdict})` : ""}`;
}

function timeline(intervals) {
  if (!intervals?.length) return null;
  const start = intervals.reduce((least, interval) => Math.min(least, interval.start), Infinity);
  const end = intervals.reduce((most, interval) => Math.max(most, interval.end), -Infinity);
  const percent = seconds => `${100 * seconds / (end - start || 1)}%`;
  const bar = interval => make("span", {
    class: interval.verdict ?? "none",
    title: described(interval),
    style: `left: ${percent(interval.start - start)}; width: ${percent(interval.end - interval.start)}`,
  });
  const strips = [...new Set(intervals.map(interval => interval.lane))].map(lane => {
    // Faults are drawn last, so that a brief one is not covered by its neighbour.
    const own = intervals.filter(interval => interval.lane === lane);
    own.sort((a, b) => (a.verdict === "fail") - (b.verdict === "fail"));
    return [lane ? make("div", {class: "lane"}, lane) : null, make("div", {class: "strip"}, own.map(bar))];
  });
  const axis = make("div", {class: "axis"}, make("span", {}, clock(start)), make("span", {}, clock(end)));
  return make("div", {class: "timeline"}, strips, axis);
}

function chart({title, label, line, mark, zero, limits: [left, right, top]}) {
  return make("figure", {}, make("figcaption", {}, title),
    make("svg", {viewBox: "0 -12 300 118", role: "img", "aria-label": title},
      make("path", {d: `M0 ${zero}H300`, stroke: "#888"}),
      make("polyline", {points: line.join(" "), fill: "none", stroke: "#37c", "stroke-width": 1.5}),
      mark != null && make("path", {d: `M${mark} 0V90`, stroke: "#e53", "stroke-width": 2}),
      make("text", {y: -3}, top),
      make("text", {y: 104}, left),
      make("text", {x: 150, y: 104, "text-anchor": "middle"}, label),
      make("text", {x: 300, y: 104, "text-anchor": "end"}, right)));
}

function preview(row, {label, before, after}) {
  // Two sounds at once would hide the very fault.
  const play = event => document.querySelectorAll("video").forEach(v => v === event.target || v.pause());
  const video = (caption, file) => file && make("figure", {},
    make("figcaption", {}, caption),
    make("video", {src: link(row, file), controls: "", preload: "metadata", play}));
  return make("section", {}, make("h2", {}, label), video("Before", before), video("After", after));
}

function details(row, width) {
  const intervals = (row.timeline ?? []).map(s => make("li", {class: s.verdict ?? "none"}, described(s)));
  const values = Object.entries(row.values).map(([key, value]) =>
    make("div", {}, make("dt", {}, key), make("dd", {}, formatted(value) || "none")));
  return make("tr", {class: "details"}, make("td", {colspan: width},
    timeline(row.timeline),
    intervals.length > 0 && make("ol", {}, intervals),
    (row.previews ?? []).map(each => preview(row, each)),
    make("div", {},
      row.picture && make("figure", {}, make("img", {src: link(row, row.picture), alt: "The answer as a picture"})),
      (row.charts ?? []).map(chart)),
    make("dl", {}, values),
    [...row.files ?? [], "summary.json"].map(file => make("a", {href: link(row, file)}, file))));
}

// Each column has a heading, what a row shows in it, and perhaps what it is sorted by.
function columnsFor(chosen) {
  const own = new Map();
  for (const column of [...new Set(chosen.map(row => row.columns))].flatMap(index => layouts[index])) {
    if (!own.has(column.key) && column.key !== "verdict") own.set(column.key, column);
    if (column.key === "p_value") own.set("q_value", {key: "q_value", heading: "q-value"});
  }
  const order = Object.keys(STATUSES), some = test => chosen.some(test);
  return [
    some(row => row.status !== "none") && {
      heading: "Verdict",
      value: row => order.indexOf(row.status),
      show: row => row.status !== "none" && make("span", {class: `badge ${row.status}`}, row.status),
    },
    {
      heading: "Input", class: "name",
      value: row => row.input,
      show: row => make("button", {"aria-expanded": false}, row.input),
    },
    some(row => row.recipe !== chosen[0].recipe) && {heading: "Recipe", value: row => row.recipe, show: row => row.recipe},
    some(row => row.timeline?.length) && {heading: "Timeline", show: row => timeline(row.timeline)},
    some(row => row.picture && !row.timeline.length) && {
      heading: "Picture",
      show: row => row.picture && make("img", {class: "thumb", loading: "lazy", alt: "", src: link(row, row.picture)}),
    },
    ...[...own.values()].filter(({key}) => some(row => Object.hasOwn(row.values, key))).map(({key, heading, digits}) => ({
      heading, key, class: "value",
      value: row => [row.values[key]].flat()[0],
      show: row => formatted(row.values[key], digits),
    })),
    {
      heading: "Answer", class: "answer",
      value: row => row.error ?? row.answer,
      show: row => row.error?.replace(`${row.input}: `, "") ?? row.answer,
    },
  ].filter(Boolean).map(column => ({...column, id: `${column.heading} ${column.key}`}));
}

function sorted(chosen, column) {
  const compare = (a, b) => typeof a === "string" || typeof b === "string" ? words.compare(a, b) : a - b;
  return chosen.map(row => [column.value(row), row])
    .sort(([a], [b]) => a == null || b == null ? (a == null) - (b == null) : view.sign * compare(a, b))
    .map(([, row]) => row);
}

function heading(column) {
  const active = column.id === view.sort;
  const click = () => update({sort: column.id, sign: active ? -view.sign : 1});
  return make("th", {class: column.class, "aria-sort": active ? (view.sign > 0 ? "ascending" : "descending") : null},
    column.value ? make("button", {id: `by ${column.id}`, click}, column.heading) : column.heading);
}

function result(row, columns) {
  const click = ({currentTarget: line}) => {
    if (getSelection().toString()) return;  // the user is copying a name
    const button = line.querySelector("button"), open = button.ariaExpanded === "true";
    button.ariaExpanded = !open;
    if (open) line.nextSibling.remove();
    else line.after(details(row, columns.length));
  };
  return make("tr", {class: "result", click}, columns.map(column => make("td", {class: column.class}, column.show(row))));
}

function update(changes) {
  Object.assign(view, {page: 0}, changes);
  const focused = document.activeElement.id;
  const sought = byId("search").value.trim().toLowerCase(), recipe = recipes[byId("recipe").selectedIndex - 1];
  const found = rows.filter(row => (recipe === undefined || row.recipe === recipe)
    && (!sought || `${row.input}\n${row.error ?? row.answer}`.toLowerCase().includes(sought)));
  const having = (among, status) => among.filter(row => status === "all" || row.status === status);

  const judged = rows.some(row => !["none", "error"].includes(row.status));
  const offered = Object.keys(STATUSES).filter(status =>
    having(rows, status).length || ["all", "error"].includes(status) || (judged && status !== "none"));
  byId("totals").replaceChildren(...offered.map(status => make("button",
    {id: status, class: status, "aria-pressed": status === view.status, click: () => update({status})},
    make("b", {}, count(having(found, status).length)), STATUSES[status])));

  const chosen = having(found, view.status), columns = columnsFor(chosen);
  const by = columns.find(column => column.id === view.sort), first = view.page * PAGE;
  const shown = (by ? sorted(chosen, by) : chosen).slice(first, first + PAGE), last = first + shown.length;
  document.querySelector("thead").replaceChildren(make("tr", {}, columns.map(heading)));
  document.querySelector("tbody").replaceChildren(...shown.map(row => result(row, columns)));
  byId("range").textContent = last ? `${count(first + 1)} to ${count(last)} of ${count(chosen.length)}` : "No results";
  byId("worst").disabled = !by;
  byId("previous").disabled = !first;
  byId("next").disabled = byId("onward").hidden = last === chosen.length;
  byId("previous").hidden = byId("next").hidden = chosen.length <= PAGE;
  if (focused) byId(focused)?.focus({preventScroll: true});
}

byId("recipe").append(...["All recipes", ...recipes].map(name => make("option", {}, name)));
byId("recipe").hidden = recipes.length < 2;
byId("recipe").onchange = byId("search").oninput = () => update({});
byId("worst").onclick = () => update({sort: null});
byId("previous").onclick = () => update({page: view.page - 1});
byId("next").onclick = byId("onward").onclick = () => { update({page: view.page + 1}); scrollTo(0, 0); };
update({});
