const keptCharacters = 300000;

/** @type {{url: string, stop: AbortController} | undefined} */
let current;

/**
 * Has an element show the log at its data-stream. Each call starts that again if it has ended, or the URL has changed.
 * @param {HTMLElement} log
 */
export function follow(log) {
  // A browser has only six connections for all its tabs.
  const url = document.hidden ? "" : log.dataset.stream || "";
  if (current && current.url === url) {
    return;
  }
  if (current) {
    current.stop.abort();
  }
  const stream = { url, stop: new AbortController() };
  current = stream;
  if (url) {
    copy(url, log, stream.stop.signal)
      .catch(console.debug)
      .then(() => {
        if (current === stream) {
          current = undefined;
        }
      });
  }
}

/**
 * @param {string} url
 * @param {HTMLElement} log
 * @param {AbortSignal} signal
 */
async function copy(url, log, signal) {
  const { body } = await fetch(url, { signal });
  const reader = /** @type {ReadableStream<Uint8Array>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  let length = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
    if (length === 0) {
      log.replaceChildren();
    }
    log.append(part.value);
    length += part.value.length;
    while (length > keptCharacters && log.firstChild && log.firstChild !== log.lastChild) {
      length -= (log.firstChild.nodeValue || "").length;
      log.firstChild.remove();
    }
    if (atEnd) {
      log.scrollTop = log.scrollHeight;
    }
  }
}
