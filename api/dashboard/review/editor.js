// What a reviewer can do, be it by pointer or by keyboard.
// A box is changed on the frame that is on screen, and a span at the playhead.

import { signal } from "../vendor/preact.js";
import {
  coversTime,
  delayed,
  endingAt,
  isBox,
  isOnFrame,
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
  isDragging = false;
  #queue = Promise.resolve();
  #queuedCount = 0;

  /** `kinds` has `all` that may be given, and those of a new `box` and a new `span`. */
  constructor(draft, playback, kinds, isEditable) {
    Object.assign(this, { draft, playback, kinds, isEditable });
  }

  get #timeMs() {
    return this.playback.timeMs.peek();
  }

  get #frame() {
    return this.playback.frame.peek();
  }

  #isHere(annotation) {
    return isBox(annotation)
      ? isOnFrame(annotation, this.#frame)
      : coversTime(annotation, this.#timeMs);
  }

  /**
   * Runs `act` after all that was asked for earlier, and at once if none of that waits.
   * `wait` is called in its turn, and may give a promise that holds it up.
   */
  inTurn(act, wait = () => null) {
    const isFirst = !this.#queuedCount;
    const waiting = isFirst ? wait() : this.#queue.then(wait);
    if (!waiting) return act();
    this.#queuedCount++;
    this.#queue = waiting
      .then(act)
      .catch(reportError)
      .finally(() => this.#queuedCount--);
  }

  /** Runs `act` in its turn, paused, once the frame that was last asked for is on screen. */
  onFrame(act, isNeeded = () => true) {
    const { playback } = this;
    this.inTurn(act, () => {
      if (!isNeeded()) return null;
      playback.pause();
      return playback.isSettled ? null : playback.whenSettled();
    });
  }

  /** As `onFrame` if the selection is a box. A span is changed without a pause. */
  onSelection(act) {
    this.onFrame(act, () => isBox(this.draft.selected.peek() ?? {}));
  }

  whenIdle() {
    return this.#queue;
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

  #lasting(start_ms, lengthMs) {
    return { start_ms, end_ms: Math.min(start_ms + lengthMs, this.playback.endMs) };
  }

  /** Null while there is no picture. */
  boxAt(place) {
    const frame = this.#frame;
    return frame && newBox(this.kinds.box, this.#lasting(frame.start_ms, NEW_BOX_MS), place);
  }

  addBox() {
    if (this.#frame) this.draft.put(this.boxAt(MIDDLE));
  }

  addSpan(fields = this.#lasting(this.#timeMs, NEW_SPAN_MS)) {
    this.draft.put({ ...fields, kind: this.kinds.span });
  }

  reshaped(box, edges, by) {
    const frame = this.#frame;
    return box && frame && reshaped(box, edges, by, this.changesEveryFrame.peek() ? null : frame);
  }

  /** Does nothing unless something is selected, and the change gives something else. */
  change(changed, continues) {
    const selected = this.draft.selected.peek();
    const next = selected && changed(selected);
    if (next && next !== selected) this.draft.put(next, continues);
  }

  remove() {
    const selected = this.draft.selected.peek();
    if (selected) this.draft.remove(selected.id);
  }

  startAt(timeMs) {
    this.change((each) => startingAt(each, timeMs, this.playback.endMs));
  }

  endAt(timeMs) {
    this.change((each) => endingAt(each, timeMs, this.playback.endMs));
  }

  /** Runs `act` with the time that "here" means for the selection. */
  #here(act) {
    const selected = this.draft.selected.peek();
    const isOfBox = selected && isBox(selected);
    if (!isOfBox) act(this.#timeMs);
    else if (this.#frame) act(this.#frame.start_ms);
  }

  startHere() {
    this.#here((timeMs) => this.startAt(timeMs));
  }

  /** Just after the frame's start, so that the frame is the last that is covered. */
  endHere() {
    this.#here((timeMs) => this.endAt(timeMs + 1));
  }

  removeKeyframe() {
    this.change((each) => isBox(each) && this.#frame && withoutKeyframe(each, this.#frame));
  }

  /** By an arrow key. A box moves over the picture, and a span through time. */
  nudge([right, down], resizes, continues) {
    const [selected, { endMs }] = [this.draft.selected.peek(), this.playback];
    if (isBox(selected)) {
      if (!this.#isHere(selected)) return this.visit(selected);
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
    if (selected && !this.#isHere(selected)) this.visit(selected);
  }

  /**
   * Follows the pointer that went down. `shapedBy` takes how far it has come, in pixels. The result
   * is for the frame that is on screen when the pointer is let go.
   */
  drag(event, shapedBy) {
    const [{ draft, playback }, listening] = [this, new AbortController()];
    const on = (type, handle) => addEventListener(type, handle, { signal: listening.signal });
    let by = null;
    const preview = () => {
      draft.preview.value = by && shapedBy(by);
    };
    const stopFollowing = playback.frame.subscribe(preview);
    const finish = (isKept) => {
      const shaped = isKept && by && shapedBy(by);
      stopFollowing();
      if (shaped) draft.put(shaped);
      draft.preview.value = null;
    };
    const end = (isKept) => {
      const isCertain = () => !playback.isPausing.peek() && this.#frame;
      listening.abort();
      this.isDragging = false;
      this.inTurn(
        () => finish(isKept),
        () => (isCertain() ? null : playback.whenPaused()),
      );
    };
    event.stopPropagation();
    this.isDragging = true;
    playback.pause();
    on("pointermove", ({ clientX, clientY }) => {
      const moved = [clientX - event.clientX, clientY - event.clientY];
      // A click is seldom quite still.
      if (by || Math.hypot(...moved) > 3) by = moved;
      preview();
    });
    on("pointerup", () => end(true));
    on("pointercancel", () => end(false));
    on("keydown", ({ key }) => key === "Escape" && end(false));
  }
}
