// The experiment that runs, or else the one that ended last.

import { Chart } from "./chart.js";
import { brief, byId, change, html, interval, moment, seriesClass, show, whole } from "./elements.js";

const chart = new Chart(byId("lift-chart"), { format: change, empty: "The lift shows once each variant has enough users." });

export function showExperiment(status) {
  const experiment = status.experiment ?? status.last_experiment;
  byId("no-experiment").hidden = Boolean(experiment);
  byId("experiment-body").hidden = !experiment;
  if (!experiment) return show(byId("experiment-about"));
  const { name, goal, started, variants, timeline } = experiment;
  const [headline, tone] = verdictOf(experiment);
  show(byId("experiment-about"), html("bdi", {}, name),
    started != null && `, from ${moment(started)}`, !status.experiment && ". It has ended.");
  byId("verdict").className = tone;
  show(byId("verdict"), html("strong", {}, headline), html("p", {}, experiment.summary));
  show(byId("goal"), goal === "click" ? "Clicks per user" : `“${goal}” per user`);
  show(byId("variants"), variants.map(row));
  chart.set(variants.slice(1).map(({ name }, place) => ({
    name,
    tone: seriesClass(place),
    points: timeline.map(({ time, variants }) => ({ time, ...settled(variants[place + 1].lift) })),
  })));
}

// Before it has an interval, a lift is noise.
const settled = lift => (lift.low == null && lift.high == null ? { ...lift, value: null } : lift);

function verdictOf({ split_is_off, variants }) {
  const has = verdict => variants.some(each => each.verdict === verdict);
  if (split_is_off) return ["The split is off", "warn"];
  if (has("better")) return ["The control is beaten", "good"];
  if (variants.slice(1).every(each => each.verdict === "worse")) return ["The control wins", "bad"];
  return [has("worse") ? "No winner" : "Cannot tell", "plain"];
}

function row({ name, policy, users, started_cold, mean, lift }, place) {
  const estimate = (of, format) => html("td", {}, format(of.value), html("small", {}, interval(of, format)));
  return html("tr", {},
    html("th", { scope: "row" },
      html("span", { class: `dot ${place ? seriesClass(place - 1) : "plain"}` }), html("bdi", {}, name),
      html("small", {}, policy, started_cold && ", started cold")),
    html("td", {}, whole(users)),
    estimate(mean, brief),
    lift ? estimate(settled(lift), change) : html("td", { class: "muted" }, "control"));
}
