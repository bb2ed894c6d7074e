// Lines over time, each perhaps in a band. The pointer and the arrow keys read off their values.

import { html, interval, moment, show, svg } from "./elements.js";

const LEFT = 50, RIGHT = 6, TOP = 8, BOTTOM = 20;
const MINUTE = 60_000, DAY = 86_400_000;

export class Chart {
  #element; #options;
  #picture = html("div");
  #readout = html("div", { class: "readout", "aria-live": "polite" });
  #lines = []; #times = []; #chosen = null;

  // `format` writes a value, and `empty` says why there may be none.
  constructor(element, options) {
    this.#element = element;
    this.#options = options;
    this.#picture.style.height = "100%";
    element.append(this.#picture, this.#readout);
    Object.assign(element, { className: "chart", role: "group" });
    element.ariaLabel = `${element.previousElementSibling.textContent}. The arrow keys read its values.`;
    element.addEventListener("pointermove", event => this.#point(event));
    element.addEventListener("keydown", event => this.#step(event));
    for (const name of ["pointerleave", "blur"]) element.addEventListener(name, () => this.#choose(null));
    new ResizeObserver(() => this.#draw()).observe(element);
  }

  // Each line is {name, tone, points: [{time, value, low?, high?}]}, oldest first.
  set(lines) {
    this.#lines = lines
      .map(line => ({ ...line, points: line.points.filter(point => Number.isFinite(point.value)) }))
      .filter(line => line.points.length);
    this.#times = [...new Set(this.#lines.flatMap(line => line.points.map(point => point.time)))].sort((a, b) => a - b);
    this.#element.tabIndex = this.#times.length ? 0 : -1;
    this.#draw();
  }

  #x(time) {
    const first = this.#times[0], span = this.#times.at(-1) - first;
    return LEFT + (this.#element.clientWidth - LEFT - RIGHT) * (span ? (time - first) / span : 0.5);
  }

  #point(event) {
    const x = event.clientX - this.#element.getBoundingClientRect().left;
    const distance = time => Math.abs(this.#x(time) - x);
    this.#choose(this.#times.toSorted((a, b) => distance(a) - distance(b))[0]);
  }

  #step(event) {
    const last = this.#times.length - 1, place = this.#times.indexOf(this.#chosen);
    const moves = { ArrowLeft: place < 0 ? last : place - 1, ArrowRight: place < 0 ? last : place + 1, Home: 0, End: last };
    if (event.key === "Escape") this.#choose(null);
    if (!(event.key in moves)) return;
    event.preventDefault();
    this.#choose(this.#times[Math.max(0, Math.min(last, moves[event.key]))]);
  }

  #choose(time) {
    this.#chosen = time ?? null;
    this.#draw();
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#element;
    if (!this.#times.includes(this.#chosen)) this.#chosen = null;
    this.#read();
    if (!this.#times.length) return show(this.#picture, html("p", { class: "empty" }, this.#options.empty));
    const ticks = ticksFor(this.#lines), low = ticks[0], high = ticks.at(-1), floor = height - BOTTOM;
    const y = value => floor - ((floor - TOP) * (Math.max(low, Math.min(high, value)) - low)) / (high - low);
    const x = time => this.#x(time);
    const grid = ticks.flatMap(tick => [
      svg("line", { class: tick ? "grid" : "zero", x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
      svg("text", { x: LEFT - 7, y: y(tick) + 4, "text-anchor": "end" }, this.#options.format(tick)),
    ]);
    const cursor = this.#chosen !== null &&
      svg("line", { class: "cursor", x1: x(this.#chosen), x2: x(this.#chosen), y1: TOP, y2: floor });
    const lines = this.#lines.map(line => drawLine(line, x, y, this.#chosen));
    show(this.#picture, svg("svg", { width, height, "aria-hidden": "true" }, grid, this.#timeLabels(height), cursor, lines));
  }

  #timeLabels(height) {
    const first = this.#times[0], last = this.#times.at(-1), span = last - first;
    const style = span > DAY ? { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" }
      : { timeStyle: span > 10 * MINUTE ? "short" : "medium" };
    const labels = span ? [[first, "start"], [last, "end"]] : [];
    if (span <= DAY) labels.push([first + span / 2, "middle"]);
    return labels.map(([time, anchor]) =>
      svg("text", { x: this.#x(time), y: height - 3, "text-anchor": anchor }, moment(time, style)));
  }

  #read() {
    if (this.#chosen === null) return show(this.#readout);
    const { format } = this.#options;
    const rows = this.#lines.map(({ name, tone, points }) => {
      const point = points.find(each => each.time === this.#chosen);
      return point && html("p", {}, html("span", { class: `dot ${tone}` }), html("bdi", {}, name), ": ",
        html("strong", {}, format(point.value)), "low" in point && ` (${interval(point, format)})`);
    });
    this.#readout.classList.toggle("left", this.#x(this.#chosen) > this.#element.clientWidth / 2);
    show(this.#readout, html("small", {}, moment(this.#chosen, { dateStyle: "medium", timeStyle: "medium" })), rows);
  }
}

function drawLine({ tone, points }, x, y, chosen) {
  const path = (some, field) => some.map(point => `${x(point.time).toFixed(1)},${y(point[field]).toFixed(1)}`).join(" ");
  const bounded = points.filter(isBounded), marked = points.find(point => point.time === chosen) ?? points.at(-1);
  return svg("g", { class: tone },
    bounded.length > 0 &&
      svg("polygon", { class: "band", points: `${path(bounded, "high")} ${path(bounded.toReversed(), "low")}` }),
    svg("polyline", { class: "line", points: path(points, "value") }),
    svg("circle", { cx: x(marked.time), cy: y(marked.value), r: 3 }));
}

const isBounded = point => point.low != null && point.high != null;

// Round values that take in 0 and the lines. An interval starts so wide that its first part is left to run off.
function ticksFor(lines) {
  const values = lines.flatMap(({ points }) => {
    const bounded = points.filter(isBounded);
    if (!bounded.length) return points.map(point => point.value);
    const later = bounded.slice(Math.floor(bounded.length / 5)).flatMap(point => [point.low, point.high]);
    // Cut off at 0, an interval that went below would seem not to have.
    return bounded.some(point => point.low < 0) ? [...later, -Math.max(...later.map(Math.abs)) / 100] : later;
  });
  const low = Math.min(0, ...values), high = Math.max(0, ...values);
  const rough = (high - low || 1) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.floor(low / step), last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, place) => (first + place) * step);
}
