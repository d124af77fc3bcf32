// Makes a part of the page match a fresh copy by changing only what differs, so that focus,
// typing, selection and scrolled boxes survive. Children are paired by id, or else in order.

function isTyped(field) {
  return field.matches("select") ? field.selectedIndex > 0 : field.value !== field.defaultValue;
}

function hasTyping(element) {
  const fields = [...element.querySelectorAll("input:not([type=hidden]), select")];
  return fields.some((field) => isTyped(field) && !field.closest("details:not([open])"));
}

// What the reader or this script has set, and the server knows nothing of.
const OURS = new Set(["open", "style", "aria-busy", "aria-disabled"]);

function copyAttributes(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (!OURS.has(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!OURS.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// A form's `id` property can be hidden by a field, so the attribute is read.
const idOf = (node) => node.getAttribute?.("id") ?? "";
const kindOf = (node) => `${node.nodeName}#${idOf(node)}`;

function retire(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.remove();
  if (node.hasAttribute("data-own")) return;
  if (!hasTyping(node)) return node.remove();
  // What someone typed stays for them to copy, though it can no longer be sent.
  for (const button of node.querySelectorAll("button")) button.disabled = true;
}

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.hasAttribute("data-own")) return;
  copyAttributes(old, fresh);

  const spare = new Map();
  for (const child of old.childNodes) {
    const kind = kindOf(child);
    spare.has(kind) ? spare.get(kind).push(child) : spare.set(kind, [child]);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kindOf(child))?.shift(), child]);
  for (const left of spare.values()) left.forEach(retire);

  // An element that moves loses focus, so text moves around the elements instead.
  let previous = null;
  for (const [kept, child] of pairs) {
    const inOrder =
      kept &&
      (!previous || previous.compareDocumentPosition(kept) & Node.DOCUMENT_POSITION_FOLLOWING);
    const node = kept ?? child;
    if (!inOrder || node.nodeType !== Node.ELEMENT_NODE) {
      const place = previous ? previous.nextSibling : old.firstChild;
      if (place !== node) old.insertBefore(node, place);
    }
    if (kept) morph(kept, child);
    previous = node;
  }
}
