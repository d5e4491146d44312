// Keeps the page current without a reload, and says so when it cannot.
import { follow } from "./log.js";
import { morph } from "./morph.js";

const period = 1500;
const timeout = 10000;

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
let version = "";
let heard = new Date();

async function refresh() {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), timeout);
  const answer = await fetch(location.href, { headers: { "If-None-Match": version }, signal: patience.signal });
  if (answer.status === 304) {
    return;
  }
  if (!answer.ok) {
    throw new Error(answer.statusText);
  }
  const next = new DOMParser().parseFromString(await answer.text(), "text/html");
  const asked = page.querySelector("[autofocus]");
  morph(page, /** @type {HTMLElement} */ (next.getElementById("page")));
  document.title = next.title;
  version = answer.headers.get("ETag") || "";
  const asking = page.querySelector("[autofocus]");
  if (asking !== asked && asking instanceof HTMLElement) {
    asking.focus();
  }
}

function showOffline() {
  /** @type {HTMLElement} */ (offline.querySelector("time")).textContent = heard.toLocaleTimeString();
  offline.hidden = false;
  document.title = "No contact · nodeinit";
  version = "";
}

async function keepCurrent() {
  const log = document.getElementById("log");
  if (log) {
    follow(log);
  }
  try {
    await refresh();
    heard = new Date();
    offline.hidden = true;
  } catch (failure) {
    console.debug(failure);
    showOffline();
  }
  setTimeout(keepCurrent, period);
}

keepCurrent();
