// A list of any length, of which only the rows in sight exist.

import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const MOST_IN_SIGHT_PX = 900;
const LINE_PX = 22;

/** Rows are `rowPx` high. The one at index `current` is kept in sight. */
export function LongList({ label, items, rowPx, current, row }) {
  const ref = useRef();
  const [scrolledPx, setScrolledPx] = useState(0);
  useLayoutEffect(() => {
    const list = ref.current;
    const topPx = current * rowPx;
    const isInSight =
      topPx >= list.scrollTop && topPx + rowPx <= list.scrollTop + list.clientHeight;
    if (current >= 0 && !isInSight) list.scrollTop = topPx - list.clientHeight / 3;
    setScrolledPx(list.scrollTop);
  }, [current, items.length > 0]);
  const first = Math.max(0, Math.floor(scrolledPx / rowPx) - 3);
  const shown = items.slice(first, first + 6 + MOST_IN_SIGHT_PX / rowPx);
  const entry = (item, index) => html`
    <li key=${index} style=${{ top: `${index * rowPx}px`, height: `${rowPx}px` }}
      aria-posinset=${index + 1} aria-setsize=${items.length}>
      ${row(item, index === current)}
    </li>`;
  const shape = { height: `${items.length * rowPx}px`, "--lines": Math.floor(rowPx / LINE_PX) };
  return html`
    <div class="long-list" ref=${ref} onScroll=${() => setScrolledPx(ref.current.scrollTop)}>
      <ul aria-label=${label} style=${shape}>
        ${shown.map((item, offset) => entry(item, first + offset))}
      </ul>
    </div>`;
}
