// What is wrong with the data: what the model found, and what this process turned away.

import { brief, byId, html, show } from "./elements.js";

const REFUSED_CALLS = {
  invalid: ["Calls were refused for a wrong field.", "Have your backend log the answers with status 409 or 422: each names the field."],
  undecodable: ["Calls had a body that is not JSON.", "Send JSON in UTF-8."],
  too_large: ["Calls were too large.", "Send events in smaller batches, and requests with fewer candidates."],
  overloaded: ["Calls were turned away because too many were waiting.", "Add workers, or raise http.max_waiting."],
  internal: ["Calls made the server fail.", "Its log has the cause."],
};

export function showProblems(status) {
  const problems = [...status.problems, ...turnedAway(status)];
  byId("problem-count").hidden = !problems.length;
  show(byId("problem-count"), String(problems.length));
  show(byId("problems"), problems.length ? problems.map(row) : html("li", {},
    html("span", { class: "pill good" }, "All clear"),
    html("p", {}, "Nothing was rejected, and every click found its slate.")));
}

function* turnedAway({ http, host }) {
  yield* rejections(http.rejected_events, "Posted events were rejected",
    "Read “rejected” in the answers of /v1/events, correct those events, and send them again.");
  if (host.dead_letters) {
    yield* rejections(host.dead_letters, "Records that this worker read were rejected",
      "The rejected topic has each of them, with its cause. Correct their producer, or [[inputs]].");
  }
  for (const [reason, [meaning, advice]] of Object.entries(REFUSED_CALLS)) {
    if (http.refused_calls[reason]) yield { count: http.refused_calls[reason], meaning, advice };
  }
  if (host.decisions_lost) {
    yield {
      count: host.decisions_lost,
      meaning: "Decisions were answered but never journaled, because Kafka was away for too long.",
      advice: "See to the brokers. These slates are learned as another system's, and cannot be audited.",
    };
  }
}

function* rejections({ counts, latest }, what, advice) {
  for (const [reason, count] of Object.entries(counts)) {
    const example = latest.findLast(each => each.reason === reason)?.detail;
    yield { count, meaning: `${what} as “${reason}”.`, advice, example };
  }
}

function row({ count, meaning, advice, example }) {
  return html("li", {},
    html("span", { class: "pill warn" }, count == null ? "Check" : `${brief(count)} ×`),
    html("div", {}, html("strong", {}, meaning), html("p", { class: "muted" }, advice),
      example && html("code", {}, `The latest: ${example}`)));
}
