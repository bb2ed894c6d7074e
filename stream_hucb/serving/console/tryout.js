// A visitor's history beside their slate, or an item beside its neighbours.

import { call } from "./api.js";
import { byId, html, moment, show, signed } from "./elements.js";

const SLOTS = 6, MOST_REASONS = 3, MOST_PROPERTIES = 3;
const EXAMPLES_EVERY_MS = 10_000;
let tries = 0, examplesAt = -Infinity, hasExamples = false;

export async function offerExamples({ sizes, surfaces, experiment }) {
  show(byId("surface-names"), surfaces.map(({ surface }) => surface && html("option", { value: surface })));
  if (hasExamples || !(sizes.users + sizes.items) || performance.now() < examplesAt + EXAMPLES_EVERY_MS) return;
  examplesAt = performance.now();
  const { users, items } = await call("v1/examples").catch(() => ({ users: [], items: [] }));
  const chip = (kind, id, text) => html("button", { class: "quiet", "data-kind": kind, "data-id": id }, html("bdi", {}, text));
  hasExamples = users.length > 0 && items.length > 0;
  show(byId("examples"), users.length + items.length > 0 && "For example:",
    users.map(id => chip("user_id", id, id)),
    items.map(({ item_id, properties }) => chip("related_to", item_id, titleOf(item_id, properties))));
  const isUntouched = !tries && !byId("try-id").value && !byId("try-form").contains(document.activeElement);
  if (!hasExamples || !isUntouched) return;
  // The control is often plain, or not ours at all, so begin with someone else if possible.
  for (const id of users) {
    const decision = await tryWith("user_id", id);
    if (!decision || decision.variant !== experiment?.variants[0].name) break;
  }
}

function tryWith(kind, id) {
  byId("try-kind").value = kind;
  byId("try-id").value = id;
  return tryIt();
}

async function tryIt() {
  const kind = byId("try-kind").value, id = byId("try-id").value.trim(), number = ++tries;
  const request = { k: SLOTS, surface: byId("try-surface").value.trim() || undefined };
  if (id) request[kind] = kind === "related_to" ? [id] : id;
  const preview = await call("v1/preview", request).catch(error => error);
  if (number !== tries) return;
  const failed = preview instanceof Error, forItem = "related_to" in request;
  show(byId("try-fault"), failed && preview.message);
  byId("tried").replaceChildren(...(failed ? [] : [
    forItem ? itemPart(id, preview) : historyPart(id, preview),
    slatePart(forItem ? "Its neighbours" : "Their slate", preview),
  ]));
  return preview.decision;
}

const textOf = value => [value].flat().join(", ");
const titleOf = (id, properties) => textOf(properties.title) || id;

function itemName(id, { properties }, withDetails) {
  const { title, ...rest } = properties[id];
  const details = Object.entries(withDetails ? rest : {}).slice(0, MOST_PROPERTIES).map(([name, value]) => `${name}: ${textOf(value)}`);
  return html("div", {},
    html("button", { class: "link", "data-kind": "related_to", "data-id": id, title: "Show its neighbours" },
      html("bdi", {}, titleOf(id, properties[id]))),
    html("small", {}, [...(textOf(title) ? [id] : []), ...details].join(" · ")));
}

function part(heading, note, ...content) {
  return html("div", {}, html("h3", {}, html("bdi", {}, heading), " ", html("small", {}, note)), ...content);
}

const empty = text => html("p", { class: "empty" }, text);

function historyPart(id, preview) {
  if (!id) return part("An anonymous visitor", "", empty("With no id, there is no history."));
  const acts = preview.history.map(({ item_id, kind, timestamp }) =>
    html("li", {}, itemName(item_id, preview, false), html("div", { class: "when" }, kind, html("small", {}, moment(timestamp)))));
  return part("Their history", "latest first",
    acts.length ? html("ol", { class: "history" }, acts) : empty("Nothing is known of this id, so it is a new visitor."));
}

function itemPart(id, { properties }) {
  const { title, ...rest } = properties[id];
  const rows = Object.entries(rest).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, textOf(value))));
  return part(titleOf(id, properties[id]), textOf(title) && id,
    rows.length ? html("dl", {}, rows) : empty("No properties are known for this id."));
}

function slatePart(heading, preview) {
  const { items, reasons, variant, policy } = preview.decision;
  const note = `${variant ? `from the variant “${variant}”, ` : ""}with what sets each apart from a typical item`;
  if (!items.length) {
    return part(heading, "", empty(policy === "external"
      ? `The variant “${variant}” is your own engine's, so it gets no items from here.`
      : "No item is eligible. Send the catalogue, or check the surface's filter."));
  }
  const strongest = (reasons ?? []).map(parts => strongestOf(parts, preview.typical_reasons));
  const largest = Math.max(...strongest.flat().map(([, size]) => Math.abs(size)));
  return part(heading, note, html("ol", { class: "slate" }, items.map((id, slot) =>
    html("li", {}, html("span", { class: "muted" }, String(slot + 1)), itemName(id, preview, true),
      html("div", { class: "reasons" }, (strongest[slot] ?? []).map(each => reason(each, largest)))))));
}

// What a reason gives to every item explains none of them.
function strongestOf(parts, typical) {
  return Object.entries(parts)
    .map(([name, size]) => [name, size - (typical[name] ?? 0)])
    .filter(([, size]) => Math.abs(size) >= 0.005)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .slice(0, MOST_REASONS);
}

function reason([name, size], largest) {
  const bar = html("span", { class: `bar ${size < 0 ? "bad" : "series-0"}` });
  bar.style.width = `${Math.max(4, (100 * Math.abs(size)) / largest)}%`;
  return html("div", { class: "reason" }, html("span", {}, name.replaceAll(">", " › ")), bar, html("span", {}, signed(size)));
}

byId("try-form").addEventListener("submit", event => {
  event.preventDefault();
  tryIt();
});

byId("try").addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-id]");
  if (!button) return;
  await tryWith(button.dataset.kind, button.dataset.id);
  if (!button.isConnected) byId("tried").focus();
});
