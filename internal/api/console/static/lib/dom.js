// The one way in which the document changes. Views describe what should be there, and render changes only what differs,
// so focus, selections, scroll positions and clicks under way are kept. A string only ever becomes a text node.

/** @type {(tag: string, attributes?: Attributes | null, ...children: Child[]) => Markup} */
export const h = (tag, attributes, ...children) => ({ tag, attributes: attributes ?? {}, children });

/** What each element was last made to show. @type {WeakMap<Node, Markup>} */
const shown = new WeakMap();
/** The nodes that render has put in each element, by their places. @type {WeakMap<Element, Map<string, ChildNode>>} */
const owned = new WeakMap();
/** @type {(() => void)[]} */
const afterRender = [];
const notAttributes = ["key", "mounted", "followsEnd"];

let draw = () => {};
let scheduled = false;

/** Makes the body show a view from now on. @param {() => Child} view */
export function show(view) {
  draw = () => {
    render(document.body, [view()]);
    for (const call of afterRender.splice(0)) call();
  };
  draw();
}

/** Brings the document up to date soon. It follows every event that a view handles. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  setTimeout(() => {
    scheduled = false;
    draw();
  }, 10);
}

/**
 * Names each child by its place among the nested lists, so that one which comes or goes does not move the others.
 * @param {Child[]} children
 * @param {Map<string, Markup | string>} places
 */
function flatten(children, prefix = "", places = new Map()) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) flatten(child, `${prefix}${i}.`, places);
    else if (typeof child === "object" && child) places.set(`${prefix}${child.attributes.key === undefined ? i : `=${child.attributes.key}`} ${child.tag}`, child);
    else if (child || child === 0) places.set(`${prefix}${i}`, String(child));
  });
  return places;
}

/** @param {Element} parent @param {Child[]} children */
function render(parent, children) {
  const wanted = flatten(children);
  const nodes = owned.get(parent) ?? /** @type {Map<string, ChildNode>} */ (new Map());
  owned.set(parent, nodes);
  for (const [place, node] of nodes) {
    if (wanted.has(place)) continue;
    node.remove();
    nodes.delete(place);
  }
  let next = parent.firstChild;
  for (const [place, child] of wanted) {
    const node = nodes.get(place) ?? create(parent, child);
    nodes.set(place, node);
    if (typeof child !== "string") update(/** @type {HTMLElement} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Element} parent @param {Markup | string} child */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (child.tag === "svg" || parent instanceof SVGElement) return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  const element = document.createElement(child.tag);
  afterRender.push(() => child.attributes.mounted?.(element));
  return element;
}

/** @param {HTMLElement} element @param {Markup} markup */
function update(element, markup) {
  const before = shown.get(element);
  if (before === markup) return;
  shown.set(element, markup);
  for (const name of Object.keys({ ...before?.attributes, ...markup.attributes })) {
    if (markup.attributes[name] !== before?.attributes[name] && !notAttributes.includes(name)) set(element, name, markup.attributes[name]);
  }
  if (markup.attributes.followsEnd && element.scrollHeight - element.scrollTop - element.clientHeight < 8) {
    afterRender.push(() => (element.scrollTop = element.scrollHeight));
  }
  render(element, markup.children);
}

/** @param {HTMLElement} element @param {string} name @param {Attributes[string]} value */
function set(element, name, value) {
  if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
  // The content security policy allows styles only through the object model.
  else if (name === "style") element.style.cssText = String(value ?? "");
  else if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/** @param {Event} event */
function dispatch(event) {
  const handler = shown.get(/** @type {Node} */ (event.currentTarget))?.attributes[`on${event.type}`];
  if (event.type === "submit") event.preventDefault();
  if (typeof handler === "function") handler(/** @type {never} */ (event));
  redraw();
}
