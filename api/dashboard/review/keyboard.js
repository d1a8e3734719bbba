// The review's keys. One table both runs them and explains them.

import { Dialog, show } from "../ui/dialogs.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";

const JUMP_MS = 1000;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const jump = ({ playback }, byMs) => playback.seek(playback.timeMs.peek() + byMs);

function toggleScope({ changesEveryFrame }) {
  changesEveryFrame.value = !changesEveryFrame.peek();
}

/** Keys act in the order in which they are pressed. These also wait for the frame that they change. */
const onFrame = (act) => ({ act, turn: "onFrame" });
const onSelection = (act) => ({ act, turn: "onSelection" });

// Each is what it does, and its keys. An action takes the editor, and the page's own actions.
const FOR_LOOKING = [
  ["Play or pause", { Space: (e) => e.playback.toggle(), K: (e) => e.playback.toggle() }],
  ["Back or on a frame", { ",": (e) => e.playback.step(-1), ".": (e) => e.playback.step(1) }],
  ["Back or on a second", { J: (e) => jump(e, -JUMP_MS), L: (e) => jump(e, JUMP_MS) }],
  ["Previous or next annotation", { P: (e) => e.visitNext(-1), N: (e) => e.visitNext(1) }],
  ["Select nothing", { Escape: (e) => e.select(null) }],
  ["Zoom out or in", { "-": (_, page) => page.zoomOut(), "+": (_, page) => page.zoomIn() }],
  ["Show these keys", { "?": () => showKeys() }],
];
const FOR_EDITING = [
  ["Add a box", { B: onFrame((e) => e.addBox()) }],
  ["Add a muted span", { M: (e) => e.addSpan() }],
  ["Move the selection", { Arrows: null }],
  ["Resize it", { "Shift+Arrows": null }],
  ["Move a box in one frame, or in all", { W: toggleScope }],
  [
    "Start or end it here",
    { I: onSelection((e) => e.startHere()), O: onSelection((e) => e.endHere()) },
  ],
  ["Remove the keyframe here", { X: onSelection((e) => e.removeKeyframe()) }],
  ["Delete it", { Delete: (e) => e.remove(), Backspace: (e) => e.remove() }],
  ["Undo or redo", { "Ctrl+Z": (e) => e.travel("undo"), "Ctrl+Shift+Z": (e) => e.travel("redo") }],
];
const FOR_DECIDING = [
  ["Approve or reject", { A: (_, page) => page.approve?.(), R: (_, page) => page.reject?.() }],
];

export function showKeys() {
  const line = ([what, keys]) =>
    html`<div><dt>${what}</dt><dd>${Object.keys(keys).map((key) => html`<kbd>${key}</kbd>`)}</dd></div>`;
  show(html`
    <${Dialog} title="Keys">
      <dl class="keys">${[...FOR_LOOKING, ...FOR_EDITING, ...FOR_DECIDING].map(line)}</dl>
      <div class="row end"><button onClick=${() => show(null)}>Close</button></div>
    <//>`);
}

function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  const name = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  return ctrlKey || metaKey ? `Ctrl+${shiftKey ? "Shift+" : ""}${name}` : name;
}

/** Whether the focused control has a use of its own for the key. */
function isTaken({ target, key }) {
  if (document.querySelector("dialog")) return true;
  if (target.matches("[type=range]")) return key in ARROWS;
  if (target.matches("button, summary, [type=checkbox]")) return key === " ";
  return target.matches("input, select, textarea");
}

function actionFor(event, editor) {
  const name = nameOf(event);
  const arrow = ARROWS[name];
  if (arrow && (arrow[0] || (editor.isEditable && editor.draft.selected.peek()))) {
    return onSelection(() => {
      if (editor.isEditable && editor.draft.selected.peek())
        editor.nudge(arrow, event.shiftKey, event.repeat);
      else if (arrow[0]) editor.playback.step(arrow[0]);
    });
  }
  const table = [...FOR_LOOKING, ...(editor.isEditable ? FOR_EDITING : []), ...FOR_DECIDING];
  return table.find(([, keys]) => Object.hasOwn(keys, name))?.[1][name];
}

export function useKeyboard(editor, page) {
  const latest = useRef();
  latest.current = page;
  useLayoutEffect(() => {
    function onKey(event) {
      const isFree = !event.altKey && !editor.isDragging && !isTaken(event);
      const action = isFree && actionFor(event, editor);
      if (!action) return;
      event.preventDefault();
      const { act = action, turn = "inTurn" } = action;
      editor[turn](() => act(editor, latest.current));
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [editor]);
}
