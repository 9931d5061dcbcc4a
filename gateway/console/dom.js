// Views describe elements with h, and patch makes the page match. A string only
// ever becomes a text node, so no text can turn into markup. Elements are kept
// where they can be, and with them focus, selection and what has been typed.

/**
 * @typedef {object} View
 * @property {string} tag
 * @property {Record<string, any>} props
 * @property {Child[] | (() => Child)} children
 *
 * @typedef {View | string | false | null | undefined | Children} Child
 * @typedef {{readonly [index: number]: Child, length: number}} Children
 */

/**
 * Props are attributes, but for `on…` handlers, a field's `value`, and `key`, which
 * identifies an element among its siblings. The tag may carry classes: "p.note.small".
 * @param {string} selector
 * @param {Record<string, any>} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: classes.length ? { class: classes.join(" "), ...props } : props, children };
}

/**
 * Gives a view children that are built again only when version changes.
 * @param {View} view
 * @param {string | number} version
 * @param {() => Child} build
 * @returns {View}
 */
export function memo(view, version, build) {
  return { tag: view.tag, props: { ...view.props, version }, children: build };
}

/** @type {WeakMap<Node, View>} */
const shown = new WeakMap();

/** @param {View | undefined} view */
const identity = (view) => (view ? `${view.tag} ${view.props.key ?? view.props.class ?? ""}` : "");

/**
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const id = identity(shown.get(node));
    if (!spare.get(id)?.push(node)) spare.set(id, [node]);
  }
  const flat = /** @type {(View | string)[]} */ (/** @type {unknown[]} */ ([children]).flat(Infinity).filter(Boolean));
  const nodes = flat.map((child) => {
    if (typeof child !== "string") {
      const old = spare.get(identity(child))?.pop();
      return update(old instanceof HTMLElement ? old : document.createElement(child.tag), child);
    }
    const text = spare.get("")?.pop() ?? document.createTextNode(child);
    if (text.nodeValue !== child) text.nodeValue = child;
    return text;
  });
  // Leftovers go first, so that the nodes that stay need not move, which would blur them.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Sets only what differs from the last view, so a <details> stays as the user left it.
 * @param {HTMLElement} element
 * @param {View} view
 */
function update(element, view) {
  const before = shown.get(element)?.props ?? {};
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (value === before[name] || name === "key" || name === "version" || name === "value") continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (name === "style") element.style.cssText = value ?? ""; // the policy forbids the attribute
    else if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  shown.set(element, view);
  if (typeof view.children !== "function") patch(element, view.children);
  else if (view.props.version !== before.version) patch(element, view.children());
  if ("value" in view.props && Reflect.get(element, "value") !== view.props.value) Reflect.set(element, "value", view.props.value);
  return element;
}

/** @param {Event} event of a field */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;
