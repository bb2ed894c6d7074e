// The figures at the top, and requests, click rate and latency for each surface.

import { Chart } from "./chart.js";
import { brief, byId, counted, html, milliseconds, percent, SERIES, seriesClass, show, whole } from "./elements.js";

// A bucket that has only just begun would make its line jump.
const ENOUGH_MS = 2000;
// How long a surface's last latency counts as the present one.
const LATELY_MS = 120_000;

const charts = {
  requests: new Chart(byId("requests-chart"), { format: brief, empty: "No requests yet." }),
  clicks: new Chart(byId("clicks-chart"), {
    format: percent,
    empty: "A slate counts once its window for clicks has closed: after ten minutes, by default.",
  }),
  latency: new Chart(byId("latency-chart"), { format: milliseconds, empty: "No requests over HTTP yet." }),
};
// By surface, in the order first seen, so that each keeps its row and its colour.
const looks = new Map();
let latest;

export function showTraffic(status) {
  latest = status;
  const surfaces = surfacesOf(status), drawn = surfaces.filter(each => each.isDrawn);
  const lines = pointsOf => drawn.map(each => ({ name: each.name, tone: each.tone, points: pointsOf(each) }));
  charts.requests.set(lines(each => requestRates(each, status.clock)));
  charts.clicks.set(lines(each =>
    settled(each.buckets, status.clock).map(({ start, slates, clicked_slates }) => ({ time: start, value: clicked_slates / slates }))));
  charts.latency.set(lines(each => each.timings.map(({ start, p99_ms }) => ({ time: start, value: p99_ms }))));
  byId("surface-table").hidden = !surfaces.length;
  show(byId("surfaces"), surfaces.map(row));
  for (const box of byId("surfaces").querySelectorAll("input")) box.checked = looks.get(box.value).isDrawn;
  showFigures(status, surfaces);
}

function surfacesOf(status) {
  const surfaces = status.surfaces.map(each => {
    const key = each.surface ?? "";
    if (!looks.has(key)) looks.set(key, { place: looks.size, isDrawn: looks.size < SERIES });
    const timings = status.http.surfaces.find(timed => timed.surface === each.surface)?.buckets ?? [];
    const now = timings.findLast(({ start }) => start > status.clock - LATELY_MS);
    const look = looks.get(key);
    return { ...each, ...look, key, name: key || "(no surface)", tone: seriesClass(look.place), timings, now };
  });
  return surfaces.sort((a, b) => a.place - b.place);
}

function settled(buckets, clock) {
  return buckets.length > 1 && clock - buckets.at(-1).start < ENOUGH_MS ? buckets.slice(0, -1) : buckets;
}

// The status leaves out empty buckets, and its last is still filling.
function requestRates({ buckets, bucket_seconds }, clock) {
  const width = bucket_seconds * 1000, counts = new Map(buckets.map(each => [each.start, each.decisions]));
  const all = [];
  for (let start = buckets[0].start; start <= Math.max(clock, buckets.at(-1).start); start += width) all.push({ start });
  return settled(all.slice(-1000), clock).map(({ start }) =>
    ({ time: start, value: (60_000 * (counts.get(start) ?? 0)) / Math.max(ENOUGH_MS, Math.min(width, clock - start)) }));
}

function row({ key, name, tone, decisions, slates, clicked_slates, now }) {
  return html("tr", {},
    html("th", { scope: "row" },
      html("label", { class: tone }, html("input", { type: "checkbox", value: key }), html("bdi", {}, name))),
    html("td", {}, whole(decisions)),
    html("td", { class: "wide" }, whole(slates)),
    html("td", {}, percent(clicked_slates / slates)),
    html("td", { class: "wide" }, milliseconds(now?.p50_ms)),
    html("td", {}, milliseconds(now?.p99_ms)));
}

function showFigures({ counts, sizes, policy }, surfaces) {
  const { decisions = 0, slates = 0, clicked_slates = 0, interactions = 0 } = counts;
  const figure = (name, value, note) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, html("strong", {}, value), html("small", {}, note)));
  show(byId("figures"),
    figure("Requests", whole(decisions), `on ${counted(surfaces.length, "surface")}`),
    figure("Click rate", percent(clicked_slates / slates), `of ${counted(slates, "slate")} learned`),
    figure("Users", whole(sizes.users), `${counted(sizes.sessions, "session")}, ${counted(interactions, "interaction")}`),
    figure("Items", whole(sizes.items), `ranked by the ${policy} policy`));
}

byId("surfaces").addEventListener("change", ({ target }) => {
  looks.get(target.value).isDrawn = target.checked;
  showTraffic(latest);
});
