// A list of annotations that follows the playhead, and seeks when one is clicked.

import { mediaTime } from "../core/format.js";
import { computed, html, useMemo } from "../vendor/preact.js";
import { LongList } from "./long-list.js";

export const captionOf = ({ text, label, kind }) => text || label || kind;

/** `items` are in time order. `beside` may give a control for each. */
export function Moments({ label, items, playback, rowPx, caption = captionOf, beside }) {
  const current = useMemo(
    () =>
      computed(() => {
        const timeMs = playback.timeMs.value;
        return items.findLastIndex(({ start_ms }) => start_ms <= timeMs);
      }),
    [items, playback],
  ).value;
  const row = (item, isCurrent) => html`
    <button class="moment" aria-current=${isCurrent} title=${caption(item)}
      onClick=${() => playback.seek(item.start_ms)}>
      <time>${mediaTime(item.start_ms)}</time><span dir="auto">${caption(item)}</span>
    </button>
    ${beside?.(item)}`;
  return html`<${LongList} label=${label} items=${items} rowPx=${rowPx} current=${current} row=${row} />`;
}
