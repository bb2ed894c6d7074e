// Making elements, and writing numbers. Text only ever becomes a text node or an attribute's value.

export const byId = id => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(child => child != null && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that a refresh keeps the focus and any selected text.
export function show(parent, ...children) {
  update(parent, html("div", {}, ...children));
}

function update(parent, wanted) {
  const nodes = [...wanted.childNodes];
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(node);
    else if (node.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode())) update(old, node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
}

export const SERIES = 6;
export const seriesClass = number => `series-${number % SERIES}`;

function formatter(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return value => (Number.isFinite(value) ? format(value).replace("-", "−") : "–");
}

export const whole = formatter({ maximumFractionDigits: 0 });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 3 });
export const change = formatter({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });
export const signed = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2, signDisplay: "exceptZero" });
const roughly = formatter({ maximumSignificantDigits: 2 });
export const milliseconds = value =>
  value == null ? "–" : value < 1000 ? `${roughly(value)} ms` : `${roughly(value / 1000)} s`;
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

export const moment = (time, options = { dateStyle: "medium", timeStyle: "short" }) =>
  new Date(time).toLocaleString(undefined, { hourCycle: "h23", ...options });

export function interval({ low, high }, format) {
  return low == null || high == null ? "too few users" : `${format(low)} to ${format(high)}`;
}
