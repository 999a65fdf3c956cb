// Flame graphs: each box is as wide as its total time, and holds what it calls below it.

import { all, make, one, switches } from "./dom.js";
import { duration, percent, whole } from "./format.js";
import { NONE } from "./payload.js";

const BOX_HEIGHT = 22;
const MIN_SHARE = 0.003;
const MIN_LABEL_SHARE = 0.025;

/** @param {HTMLElement} root @param {import("./payload.js").Flame[]} flames */
export function showFlames(root, flames) {
  if (!flames.length) return;
  const holder = one(root, ".flame > div", HTMLElement);
  const status = one(root, "output", HTMLOutputElement);

  /** @param {import("./payload.js").Flame} flame @param {number} focus the box that fills the width, or NONE */
  function draw(flame, focus) {
    const [origin, span] = focus === NONE ? [0, 1] : [flame.start[focus], flame.share[focus]];
    const about = (/** @type {number} */ box) =>
      `${flame.name[box]}: total ${duration(flame.total[box])} (${percent(flame.share[box])}), ` +
      `self ${duration(flame.own[box])}, ${whole(flame.calls[box])} ${flame.calls[box] === 1 ? "call" : "calls"}`;
    /** @type {number[]} */
    const depth = [];
    const top = make("button", { className: "root", onclick: () => choose(NONE) }, "everything");
    const boxes = [top];
    const choose = (/** @type {number} */ box) => draw(flame, box).focus({ preventScroll: true });
    let chosen = top;
    let deepest = 0;
    flame.parent.forEach((parent, box) => {
      depth[box] = parent === NONE ? 1 : depth[parent] + 1;
      const left = Math.max((flame.start[box] - origin) / span, 0);
      const width = Math.min((flame.start[box] + flame.share[box] - origin) / span, 1) - left;
      if (width < MIN_SHARE) return;
      const className = flame.name[box].startsWith("(") ? "root" : flame.key === "module" ? "module" : "code";
      const button = make("button", { className, title: about(box), onclick: () => choose(box) });
      if (width >= MIN_LABEL_SHARE) button.append(flame.short[box]);
      else button.tabIndex = -1;
      button.onfocus = button.onpointerenter = () => (status.value = about(box));
      Object.assign(button.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth[box] * BOX_HEIGHT}px` });
      deepest = Math.max(deepest, depth[box]);
      boxes.push(button);
      if (box === focus) chosen = button;
    });
    holder.style.height = `${(deepest + 1) * BOX_HEIGHT}px`;
    holder.replaceChildren(...boxes);
    status.value = "";
    return chosen;
  }

  const buttons = all(root, "[data-flame]");
  switches(buttons, (position) => draw(flames[position], NONE));
  buttons[0].click();
}
