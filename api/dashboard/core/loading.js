// Hooks that load what a page shows, and keep it fresh.

import { useEffect, useRef, useState } from "../vendor/preact.js";
import { get } from "./api.js";

const LIST_REFRESH_MS = 3000;
const AFTER_ERROR_MS = 5000;

/**
 * Gives `{data, error, reload}`. It loads again when `keys` change, and after `againMs(data)`
 * unless that is null. The last data stays meanwhile, and a hidden tab asks for nothing.
 */
export function useLoad(load, keys, againMs = () => null) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const numbers = useRef({ asked: 0, shown: 0 }).current;
  useEffect(() => {
    let isWanted = true;
    let timer;
    const again = () => {
      if (!document.hidden) attempt();
      else document.addEventListener("visibilitychange", attempt, { once: true });
    };
    async function attempt() {
      if (!isWanted) return;
      let delayMs;
      try {
        const number = ++numbers.asked;
        const data = await load();
        // Even if the keys have changed since, or keys that outrun a slow link would show nothing.
        if (number > numbers.shown) setState({ data });
        numbers.shown = Math.max(numbers.shown, number);
        delayMs = againMs(data);
      } catch (error) {
        if (isWanted) setState(({ data }) => ({ data, error }));
        delayMs = error.status >= 500 ? AFTER_ERROR_MS : null;
      }
      if (isWanted && delayMs !== null) timer = setTimeout(again, delayMs);
    }
    attempt();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [...keys, round]);
  return { ...state, reload: () => setRound((count) => count + 1) };
}

/** One page of a list at a time, kept fresh. `older` and `newer` are null at the ends. */
export function useList(path, query = {}) {
  const asked = JSON.stringify([path, query]);
  const [trail, setTrail] = useState({ asked, cursors: [] });
  const cursors = trail.asked === asked ? trail.cursors : [];
  const cursor = cursors.at(-1);
  const load = () => get(path, { ...query, cursor });
  const { data, error, reload } = useLoad(load, [asked, cursor], () => LIST_REFRESH_MS);
  const turnTo = (list) => () => setTrail({ asked, cursors: list });
  return {
    items: data?.data,
    error,
    reload,
    older: data?.next_cursor ? turnTo([...cursors, data.next_cursor]) : null,
    newer: cursor ? turnTo(cursors.slice(0, -1)) : null,
  };
}

/** Gives `{run, isBusy, error}`. While it is busy, to run it again does nothing. */
export function useAction(action) {
  const [state, setState] = useState({ isBusy: false });
  const isRunning = useRef(false);
  async function run(...given) {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      await action(...given);
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, error });
    } finally {
      isRunning.current = false;
    }
  }
  return { ...state, run };
}

/** The width of the element that gets the returned ref. */
export function useWidthPx() {
  const ref = useRef();
  const [widthPx, setWidthPx] = useState(0);
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidthPx(entry.contentRect.width));
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, widthPx];
}
