// Asks for the key if there is one, and keeps the page up to date.

import { call, Refused, useKey } from "./api.js";
import { byId, show } from "./elements.js";
import { showExperiment } from "./experiment.js";
import { showProblems } from "./problems.js";
import { showTraffic } from "./traffic.js";
import { offerExamples } from "./tryout.js";

const REFRESH_MS = 2000;
const WRONG_KEY = "That is not this server's key.";
let timer, paused = false, hasKey = false;

async function refresh() {
  try {
    const status = await call("v1/status");
    if (!paused) showStatus(status);
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    if (error.status === 401) return askForKey();
    showPhase("Not answering", "bad");
    showNotice(`${error.message} Trying again${byId("console").hidden ? "." : "; what you see is from before."}`);
  }
  clearTimeout(timer);
  timer = setTimeout(() => paused || document.hidden || refresh(), REFRESH_MS);
}

function showStatus(status) {
  const { phase } = status.host;
  showParts(true);
  showPhase(phase === "ready" ? "Live" : "Needs attention", phase === "ready" ? "good" : "warn");
  showNotice(phase === "ready" ? "" : `The server reports: ${phase}.`);
  showWelcome(!status.sizes.items && !status.surfaces.length);
  showExperiment(status);
  showTraffic(status);
  showProblems(status);
  offerExamples(status);
}

function showParts(admitted) {
  for (const id of ["console", "sections", "pause"]) byId(id).hidden = !admitted;
  byId("sign-in").hidden = admitted;
}

function showPhase(text, tone) {
  byId("phase").className = `pill ${tone}`;
  show(byId("phase"), text);
}

function showNotice(text) {
  byId("notice").hidden = !text;
  show(byId("notice"), text);
}

function showWelcome(isEmpty) {
  const curl = path => `curl ${hasKey ? '-H "Authorization: Bearer $KEY" ' : ""}${new URL(path, location.href)}`;
  byId("welcome").hidden = !isEmpty;
  show(byId("first-calls"),
    `${curl("v1/events")} -d '{"type": "node", "node_type": "item", "node_id": "mug"}'\n`,
    `${curl("v1/recommend")} -d '{"user_id": "ann"}'`);
}

function askForKey() {
  clearTimeout(timer);
  showParts(false);
  showPhase("Locked", "plain");
  showNotice("");
  show(byId("key-fault"), hasKey && WRONG_KEY);
  byId("key").focus();
}

byId("sign-in").addEventListener("submit", event => {
  event.preventDefault();
  const key = byId("key").value.trim();
  byId("key").value = "";
  hasKey = true;
  // A header cannot carry other characters, and no key has them.
  if (!/^[!-~]+$/.test(key)) return askForKey();
  useKey(key);
  refresh();
});

byId("pause").addEventListener("click", () => {
  paused = !paused;
  show(byId("pause"), paused ? "Resume" : "Pause");
  if (paused) showPhase("Paused", "plain");
  else refresh();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !paused && byId("sign-in").hidden) refresh();
});

refresh();
