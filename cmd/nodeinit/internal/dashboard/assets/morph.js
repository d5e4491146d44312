/**
 * Makes an element equal to another, and leaves alone what is equal already.
 * So the focus, a selection and what was typed all stay. Children with an id are matched by it.
 * @param {Element} old
 * @param {Element} next
 */
export function morph(old, next) {
  copyAttributes(old, next);
  if (old.hasAttribute("data-stream")) {
    return;
  }
  const wanted = new Set(Array.from(next.children, (child) => child.id));
  /** @type {Map<string, Element>} */
  const byID = new Map();
  for (const child of Array.from(old.children)) {
    if (child.id && wanted.has(child.id)) {
      byID.set(child.id, child);
    } else if (child.id) {
      child.remove();
    }
  }
  let place = old.firstChild;
  for (const child of Array.from(next.childNodes)) {
    const id = idOf(child);
    const match = id ? byID.get(id) : place && !idOf(place) && place;
    byID.delete(id);
    if (!match || match.nodeName !== child.nodeName) {
      old.insertBefore(child, place);
      continue;
    }
    // Moving an element would take its focus, so what has no id makes way for it.
    while (place && place !== match && !idOf(place)) {
      const passed = place;
      place = place.nextSibling;
      passed.remove();
    }
    if (match === place) {
      place = match.nextSibling;
    } else {
      old.insertBefore(match, place);
    }
    update(match, child);
  }
  while (place) {
    const passed = place;
    place = place.nextSibling;
    passed.remove();
  }
}

/**
 * @param {Node} old
 * @param {Node} next
 */
function update(old, next) {
  if (old.isEqualNode(next)) {
    return;
  }
  if (old instanceof Element && next instanceof Element) {
    morph(old, next);
  } else {
    old.nodeValue = next.nodeValue;
  }
}

/**
 * @param {Node} node
 * @returns {string}
 */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/**
 * @param {Element} old
 * @param {Element} next
 */
function copyAttributes(old, next) {
  for (const name of old.getAttributeNames()) {
    // The reader has opened it, not the server.
    if (!next.hasAttribute(name) && name !== "open") {
      old.removeAttribute(name);
    }
  }
  for (const { name, value } of Array.from(next.attributes)) {
    if (old.getAttribute(name) !== value) {
      old.setAttribute(name, value);
    }
  }
}
