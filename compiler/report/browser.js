// The trajectory browser. Rows hold whatever a model or a data file wrote, so they reach the page only as text.
"use strict";

const PAGE_SIZE = 20;
const byId = (id) => document.getElementById(id);
const programs = JSON.parse(byId("stored").textContent);
let matches = [];
let page = 0;

function element(tag, className, text = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.textContent = text;
  return node;
}

const count = (number) => number.toLocaleString("en");
const score = (value) => String(Number(value.toFixed(2)));
const change = (row) => (row.score > row.plain.score ? "fixed" : row.score < row.plain.score ? "broken" : "same");

function searchText(row) {
  row.text ??= [
    ...[...row.inputs, ...row.labels].map(([, value]) => value),
    row.plain.answer,
    ...row.rounds.flatMap((round) => [round.instruction, round.draft, round.feedback]),
  ].join("\n").toLowerCase();
  return row.text;
}

function fields(pairs) {
  const list = element("dl", "fields");
  for (const [name, value] of pairs) {
    if (value) list.append(element("dt", "", name), element("dd", "", value));
  }
  return list;
}

function roundView(round, index, chosen) {
  const notes = [
    round.partial && "partial",
    round.passed != null && (round.passed ? "passed" : "faulted"),
    round.score != null && `judged ${score(round.score)}`,
    chosen && "returned",
  ];
  const heading = element("h4", "", `Round ${index}`);
  heading.append(element("span", "", notes.filter(Boolean).map((note) => ` · ${note}`).join("")));
  const view = element("div", chosen ? "round chosen" : "round");
  view.append(
    heading,
    fields([["instruction", round.instruction], ["draft", round.draft || "(empty)"], ["feedback", round.feedback]]),
  );
  return view;
}

function trajectoryView(row) {
  const labels = row.labels.map(([name, value]) => [`${name} (label)`, value]);
  const view = element("div", "trajectory");
  view.append(
    fields([...row.inputs, ...labels, ["baseline", row.plain.answer || "(empty)"]]),
    ...row.rounds.map((round, index) => roundView(round, index, index === row.chosen)),
    element("p", "note", `Stopped: ${row.stopped}. ${count(Math.round(row.tokens))} tokens.`),
  );
  return view;
}

function rowView(row) {
  const summary = element("summary", "");
  summary.append(
    element("span", `badge ${change(row)}`, change(row)),
    element("span", "preview", row.inputs.map(([, value]) => value.slice(0, 200)).join(" · ")),
    element("span", "scores", `${score(row.plain.score)} → ${score(row.score)}`),
  );
  const view = element("details", "");
  view.append(summary);
  view.addEventListener("toggle", () => view.append(trajectoryView(row)), { once: true });
  return view;
}

function showPage(number) {
  page = number;
  const program = programs[byId("program").value];
  const start = page * PAGE_SIZE;
  const shown = matches.slice(start, start + PAGE_SIZE);
  const range = shown.length
    ? `Rows ${count(start + 1)} to ${count(start + shown.length)} of ${count(matches.length)}.`
    : "No row matches.";
  const stored = program.rows.length < program.total
    ? ` The run stored the first ${count(program.rows.length)} of its ${count(program.total)}.`
    : "";
  byId("count").textContent = range + stored;
  byId("rows").replaceChildren(...shown.map(rowView));
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= matches.length;
}

function applyFilters() {
  const query = byId("search").value.trim().toLowerCase();
  const found = programs[byId("program").value].rows.filter((row) => !query || searchText(row).includes(query));
  const ofKind = (kind) => found.filter((row) => kind === "all" || change(row) === kind);
  for (const option of byId("filter").options) {
    option.textContent = `${option.value} (${count(ofKind(option.value).length)})`;
  }
  matches = ofKind(byId("filter").value);
  showPage(0);
}

programs.forEach((program, index) => {
  const menu = byId("program");
  if (menu.lastChild?.label !== program.group) {
    menu.appendChild(document.createElement("optgroup")).label = program.group;
  }
  const marked = program.oracle ? " (oracle: reads labels)" : "";
  menu.lastChild.append(new Option(`${program.candidate}${marked}, ${program.split} rows`, index));
});
for (const id of ["program", "filter", "search"]) byId(id).addEventListener("input", applyFilters);
byId("previous").addEventListener("click", () => showPage(page - 1));
byId("next").addEventListener("click", () => showPage(page + 1));
applyFilters();
