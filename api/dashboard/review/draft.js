// A reviewer's changes until they are sent, with their history.

import { recall, remember } from "../core/saved.js";
import { batch, computed, signal } from "../vendor/preact.js";
import { contentOf, missingFrom } from "./unsent.js";

const MOST_UNDONE = 500;

const inOrder = (a, b) => a.start_ms - b.start_ms || a.id - b.id;

export class Draft {
  /** By id, each annotation that differs from the original. Null is one that was deleted. */
  #changes = signal(new Map());
  #past = signal([]);
  #future = signal([]);
  #originals;
  #nextId;

  isSent = false;
  selectedId = signal(null);
  /** What a drag would give if it ended now. */
  preview = signal(null);
  /** False when the browser would not store it, so that closing the page would lose it. */
  isKept = signal(true);

  items = computed(() => {
    const changes = this.#changes.value;
    const untouched = this.#originals.filter(({ id }) => !changes.has(id));
    return [...untouched, ...[...changes.values()].filter(Boolean)].sort(inOrder);
  });

  selected = computed(() => this.preview.value ?? this.current(this.selectedId.value));

  /** `unfinished` is the phrase by which Sign out warns of the changes. */
  constructor(annotations, savedAs, unfinished) {
    this.#originals = annotations.map((annotation, id) => ({ ...annotation, id }));
    Object.assign(this, { savedAs, unfinished });
    this.adopt(savedAs && recall(savedAs));
  }

  /** Each is `[id, now, was]`, so that it means the same among other annotations. */
  get changes() {
    const all = [...this.#changes.value].map(([id, now]) => [id, now, this.#originals[id] ?? null]);
    return all.filter(([, now, was]) => now || was);
  }

  get changeCount() {
    return this.changes.length;
  }

  get canUndo() {
    return this.#past.value.length > 0;
  }

  get canRedo() {
    return this.#future.value.length > 0;
  }

  /** Takes up what an earlier visit or another tab has saved. */
  adopt(saved) {
    batch(() => {
      this.#changes.value = new Map(saved);
      this.#past.value = [];
      this.#future.value = [];
    });
    const ids = [...this.#changes.peek().keys()];
    this.#nextId = ids.reduce((next, id) => Math.max(next, id + 1), this.#originals.length);
  }

  /** It also selects it. One that `continues` the last change is undone together with that. */
  put(annotation, continues = false) {
    const id = annotation.id ?? this.#nextId++;
    this.#record(new Map(this.#changes.peek()).set(id, { ...annotation, id }), id, continues);
  }

  /** Makes, as one step, the changes of another review that this lacks. Gives how many they are. */
  carryOver(others) {
    const [items, changes] = [this.items.peek(), new Map(this.#changes.peek())];
    const ids = new Map(items.map((each) => [contentOf(each), each.id]));
    const missing = missingFrom(items, others);
    for (const [, now, was] of missing) {
      const id = (was && ids.get(contentOf(was))) ?? this.#nextId++;
      changes.set(id, now && { ...now, id });
    }
    if (missing.length) this.#record(changes, null);
    return missing.length;
  }

  /** Awaits `send`, and then forgets the saved changes, unless another tab has added to them. */
  async sending(send) {
    const saved = () => JSON.stringify(recall(this.savedAs));
    const sent = saved();
    await send();
    this.isSent = saved() === sent;
    if (this.isSent) remember(this.savedAs, null);
  }

  remove(id) {
    this.#record(new Map(this.#changes.peek()).set(id, null), id);
  }

  discard() {
    this.#record(new Map(), this.selectedId.peek());
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  /** The server replaces a kind as a whole, so all of each kind that was touched is sent. */
  patch() {
    const touched = [...this.#changes.peek()].flatMap(([id, now]) => [now, this.#originals[id]]);
    const kinds = new Set(touched.filter(Boolean).map(({ kind }) => kind));
    const ofKinds = this.items.peek().filter(({ kind }) => kinds.has(kind));
    return { annotations: ofKinds.map(({ id: _, ...rest }) => rest), reviewed_kinds: [...kinds] };
  }

  current(id) {
    const changes = this.#changes.value;
    return (changes.has(id) ? changes.get(id) : this.#originals[id]) ?? null;
  }

  #record(changes, id, continues = false) {
    const step = { changes: this.#changes.peek(), id };
    batch(() => {
      if (!continues) this.#past.value = [...this.#past.peek().slice(1 - MOST_UNDONE), step];
      this.#future.value = [];
      this.#show(changes, id);
    });
  }

  #travel(from, to) {
    const step = from.peek().at(-1);
    if (!step) return;
    batch(() => {
      from.value = from.peek().slice(0, -1);
      to.value = [...to.peek(), { changes: this.#changes.peek(), id: step.id }];
      this.#show(step.changes, step.id);
    });
  }

  #show(changes, id) {
    this.#changes.value = changes;
    this.selectedId.value = id;
    this.isKept.value = remember(
      this.savedAs,
      this.changeCount ? this.changes : null,
      this.unfinished,
    );
  }
}
