// What a reviewer can do, be it by pointer or by keyboard.

import { signal } from "../vendor/preact.js";
import {
  coversTime,
  delayed,
  endingAt,
  isBox,
  newBox,
  reshaped,
  startingAt,
  withoutKeyframe,
} from "./annotations.js";

const [NEW_BOX_MS, NEW_SPAN_MS] = [2000, 1000];
const MIDDLE = { x: 0.4, y: 0.4, w: 0.2, h: 0.2 };
const [NUDGE_SHARE, NUDGE_MS] = [0.01, 50];

export class Editor {
  /** Whether moving a box changes all its keyframes, or sets one at the playhead. */
  changesEveryFrame = signal(false);

  /** `kinds` has `all` that may be given, and those of a new `box` and a new `span`. */
  constructor(draft, playback, kinds, isEditable) {
    Object.assign(this, { draft, playback, kinds, isEditable });
  }

  get #timeMs() {
    return this.playback.timeMs.peek();
  }

  get hasPicture() {
    return this.playback.file.tracks.some(({ type }) => type === "video");
  }

  select(annotation) {
    this.draft.selectedId.value = annotation?.id ?? null;
  }

  /** Selects it, and shows its start. */
  visit(annotation) {
    this.select(annotation);
    this.playback.pause();
    this.playback.seek(annotation.start_ms);
  }

  /** From the selected one while the playhead is on it, and otherwise from the playhead. */
  visitNext(direction) {
    const [items, selected] = [this.draft.items.peek(), this.draft.selected.peek()];
    const timeMs = this.#timeMs;
    const isOnIt =
      selected &&
      timeMs >= Math.min(selected.start_ms, this.playback.endMs - 1) &&
      timeMs <= selected.end_ms;
    const fromPlayhead = () =>
      direction > 0
        ? items.find(({ start_ms }) => start_ms >= timeMs)
        : items.findLast(({ start_ms }) => start_ms < timeMs);
    const next = isOnIt ? items[items.indexOf(selected) + direction] : fromPlayhead();
    if (next) this.visit(next);
  }

  #fromPlayhead(lengthMs) {
    const start_ms = this.#timeMs;
    return { start_ms, end_ms: Math.min(start_ms + lengthMs, this.playback.endMs) };
  }

  boxAt(place) {
    return newBox(this.kinds.box, this.#fromPlayhead(NEW_BOX_MS), place);
  }

  addBox() {
    this.playback.pause();
    if (this.hasPicture) this.draft.put(this.boxAt(MIDDLE));
  }

  addSpan(fields = this.#fromPlayhead(NEW_SPAN_MS)) {
    this.draft.put({ ...fields, kind: this.kinds.span });
  }

  reshaped(box, edges, by) {
    return reshaped(box, edges, by, this.changesEveryFrame.peek() ? null : this.#timeMs);
  }

  /** Does nothing unless something is selected, and the change gives something else. */
  change(changed, continues) {
    const selected = this.draft.selected.peek();
    const next = selected && changed(selected);
    if (next !== selected) this.draft.put(next, continues);
  }

  remove() {
    const selected = this.draft.selected.peek();
    if (selected) this.draft.remove(selected.id);
  }

  startAt(timeMs = this.#timeMs) {
    this.change((each) => startingAt(each, timeMs, this.playback.endMs));
  }

  /** By default just after the playhead, so that the picture on screen is covered. */
  endAt(timeMs = this.#timeMs + 1) {
    this.change((each) => endingAt(each, timeMs, this.playback.endMs));
  }

  removeKeyframe() {
    this.change((each) => (isBox(each) ? withoutKeyframe(each, this.#timeMs) : each));
  }

  /** By an arrow key. A box moves over the picture, and a span through time. */
  nudge([right, down], resizes, continues) {
    const [selected, { endMs }] = [this.draft.selected.peek(), this.playback];
    if (isBox(selected)) {
      this.playback.pause();
      if (!coversTime(selected, this.#timeMs)) return this.visit(selected);
      const by = [right * NUDGE_SHARE, down * NUDGE_SHARE];
      this.change((box) => this.reshaped(box, resizes ? "se" : "nesw", by), continues);
    } else if (right && resizes) {
      this.change((span) => endingAt(span, span.end_ms + right * NUDGE_MS, endMs), continues);
    } else if (right) {
      this.change((span) => delayed(span, right * NUDGE_MS, endMs), continues);
    }
  }

  /** Goes back or forth in the history, and shows what that changed. */
  travel(verb) {
    this.draft[verb]();
    const selected = this.draft.selected.peek();
    if (selected && !coversTime(selected, this.#timeMs)) this.visit(selected);
  }

  /** Follows the pointer that went down. `shapedBy` takes how far it has come, in pixels. */
  drag(event, shapedBy) {
    const [{ draft }, listening] = [this, new AbortController()];
    const on = (type, handle) => addEventListener(type, handle, { signal: listening.signal });
    function end(isKept) {
      const shaped = draft.preview.peek();
      listening.abort();
      if (isKept && shaped) draft.put(shaped);
      draft.preview.value = null;
    }
    event.stopPropagation();
    this.playback.pause();
    on("pointermove", ({ clientX, clientY }) => {
      const by = [clientX - event.clientX, clientY - event.clientY];
      // A click is seldom quite still.
      if (draft.preview.peek() || Math.hypot(...by) > 3) draft.preview.value = shapedBy(by);
    });
    on("pointerup", () => end(true));
    on("pointercancel", () => end(false));
    on("keydown", ({ key }) => key === "Escape" && end(false));
  }
}
