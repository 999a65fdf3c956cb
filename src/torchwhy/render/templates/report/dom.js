// Elements are built from text nodes and never from markup, so a name from a trace can only be text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "innerHTML" | "outerHTML">>} properties
 * @param {...(Node | string | false | undefined)} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {Element} Found
 * @param {ParentNode} root @param {string} selector @param {new () => Found} type
 */
export function one(root, selector, type) {
  const found = root.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The page has no ${selector}`);
  return found;
}

/** @param {ParentNode} root @param {string} selector */
export const all = (root, selector) => [...root.querySelectorAll(selector)].filter((each) => each instanceof HTMLElement);

/** @param {string} look a colour of the stylesheet */
export function swatch(look) {
  const element = make("i", { className: "swatch" });
  element.style.background = `var(--${look})`;
  return element;
}

/** Buttons of which one is pressed at a time. @param {HTMLElement[]} buttons @param {(position: number) => void} choose */
export function switches(buttons, choose) {
  buttons.forEach((button, position) => {
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = String(other === button);
      choose(position);
    };
  });
}
