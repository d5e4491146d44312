// Keeps the page current without a reload, and says so when it cannot.
import { follow } from "./log.js";
import { morph } from "./morph.js";

const period = 1500;
const timeout = 10000;

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));

/**
 * @param {string} version that of the page, if it is known
 * @returns {Promise<string>} the one that it has now
 */
async function refresh(version) {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), timeout);
  const answer = await fetch(location.href, { headers: { "If-None-Match": version }, signal: patience.signal });
  if (answer.status === 304) {
    return version;
  }
  if (!answer.ok) {
    throw new Error(answer.statusText);
  }
  const next = new DOMParser().parseFromString(await answer.text(), "text/html");
  const asked = page.querySelector("[autofocus]");
  const focused = document.activeElement;
  morph(page, /** @type {HTMLElement} */ (next.getElementById("page")));
  document.title = next.title;
  const asking = page.querySelector("[autofocus]");
  if (asking !== asked && asking instanceof HTMLElement) {
    asking.focus();
  } else if (focused !== document.activeElement && focused instanceof HTMLElement) {
    // A row loses the focus when it is moved.
    focused.focus({ preventScroll: true });
  }
  return answer.headers.get("ETag") || "";
}

/** @param {Date} heard */
function showOffline(heard) {
  /** @type {HTMLElement} */ (offline.querySelector("time")).textContent = heard.toLocaleTimeString();
  offline.hidden = false;
  document.title = "No contact · nodeinit";
}

/**
 * @param {string} version
 * @param {Date} heard when the command last answered
 */
async function keepCurrent(version, heard) {
  const log = document.getElementById("log");
  if (log) {
    follow(log);
  }
  try {
    setTimeout(keepCurrent, period, await refresh(version), new Date());
    offline.hidden = true;
  } catch (failure) {
    console.debug(failure);
    showOffline(heard);
    setTimeout(keepCurrent, period, "", heard);
  }
}

keepCurrent("", new Date());
