// Elements, numbers as text, colours and the tooltip. Users' text only ever becomes a text node or
// an attribute's value.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const runs = report.runs;
const several = runs.length > 1;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const unique = (items) => [...new Set(items)];
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const most = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

const count = (value) => value.toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);

function real(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e6)) return value.toExponential(3);
  return size < 1 ? value.toFixed(size < 0.01 && size > 0 ? 5 : 4) : value.toPrecision(size < 1e4 ? 4 : 6);
}

function duration(seconds) {
  const whole = Math.round(seconds);
  const two = (value) => String(Math.floor(value)).padStart(2, "0");
  if (whole < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${two(whole % 60)} s`;
  return `${Math.floor(whole / 3600)} h ${two((whole / 60) % 60)} min`;
}

const date = (seconds) =>
  new Date(1000 * seconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

// Keeps the end, where the names of runs differ, or the start.
function shorten(text, length, keepEnd = false) {
  const letters = [...text];
  if (letters.length <= length) return text;
  return keepEnd ? `…${letters.slice(1 - length).join("")}` : `${letters.slice(0, length - 1).join("")}…`;
}

const colour = (index) =>
  index < 10 ? `var(--c${index})` : `hsl(${(index * 137.5) % 360} 55% var(--lightness))`;
const swatch = (paint) => html("span", { class: "swatch", style: `background: ${paint}` });
const runLabel = (run) => [swatch(run.colour), run.name];

runs.forEach((run, index) => (run.colour = colour(index)));

const tip = html("div", { id: "tip", hidden: "" });

function showTip(event, title, rows = []) {
  const cells = (row) => row.map((cell, i) => html("td", { class: i ? "number" : undefined }, cell));
  tip.replaceChildren(html("b", {}, title), html("table", {}, rows.map((row) => html("tr", {}, cells(row)))));
  tip.hidden = false;

  const fits = event.clientX + tip.offsetWidth + 24 < innerWidth;
  tip.style.left = `${Math.max(4, event.clientX + (fits ? 14 : -14 - tip.offsetWidth))}px`;
  tip.style.top = `${Math.max(4, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
}

const hideTip = () => (tip.hidden = true);
const tipOf = (title, rows) => ({
  pointermove: (event) => showTip(event, title, rows),
  pointerleave: hideTip,
});

// A drawing is made for the width that it has, and again when that or a control changes.
const drawings = [];

function drawing(label, draw) {
  const holder = html("div", { class: "drawing", role: "img", "aria-label": label });
  drawings.push(() => holder.clientWidth && holder.replaceChildren(draw(holder.clientWidth)));
  return holder;
}

const redraw = () => drawings.forEach((draw) => draw());
const canvas = (width, height, ...children) => svg("svg", { viewBox: `0 0 ${width} ${height}` }, children);

function toggle(holder, key, ...label) {
  const click = () => {
    holder[key] = !holder[key];
    button.setAttribute("aria-pressed", holder[key]);
    redraw();
  };
  const button = html("button", { "aria-pressed": holder[key], click }, label);
  return button;
}

const card = (size, title, remark, ...children) =>
  html("div", { class: `card ${size}` }, html("h3", {}, title, remark && html("small", {}, remark)), children);
const grid = (...cards) => html("div", { class: "grid" }, cards);
const legend = (...entries) =>
  html("div", { class: "legend" }, entries.filter(Boolean).map((entry) => html("span", {}, entry)));

const section = (title, controls, ...children) =>
  html("section", {},
    html("div", { class: "heading" }, html("h2", {}, title), html("div", { class: "controls" }, controls)),
    children);

// Each column has a title, a function that gives a row's cell, and perhaps a class.
function table(columns, rows) {
  const shown = columns.filter(Boolean);
  return html("div", { class: "scroll" }, html("table", {},
    html("tr", {}, shown.map(([title, , style]) => html("th", { class: style }, title))),
    rows.map((row) => html("tr", {}, shown.map(([, cell, style]) => html("td", { class: style }, cell(row)))))));
}

function groupBy(entries, keyOf) {
  const groups = new Map();
  for (const entry of entries) groups.set(keyOf(entry), [...(groups.get(keyOf(entry)) ?? []), entry]);
  return [...groups];
}
