// A reviewer's changes until they are sent, with their history.

import { recall, remember } from "../core/saved.js";
import { batch, computed, signal } from "../vendor/preact.js";

const MOST_UNDONE = 500;

const inOrder = (a, b) => a.start_ms - b.start_ms || a.id - b.id;

export class Draft {
  /** By id, each annotation that differs from the original. Null is one that was deleted. */
  #changes = signal(new Map());
  #past = signal([]);
  #future = signal([]);
  #originals;
  #nextId;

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

  selected = computed(() => this.preview.value ?? this.#current(this.selectedId.value));

  constructor(annotations, savedAs) {
    this.#originals = annotations.map((annotation, id) => ({ ...annotation, id }));
    this.savedAs = savedAs;
    this.adopt(savedAs && recall(savedAs));
  }

  get changeCount() {
    const counts = ([id, annotation]) => annotation || id in this.#originals;
    return [...this.#changes.value].filter(counts).length;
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

  #current(id) {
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
    this.isKept.value = remember(this.savedAs, changes.size ? [...changes] : null);
  }
}
