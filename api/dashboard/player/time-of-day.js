// A file's media time as a time of day, and the playhead's place in the page's URL.

import { href, place } from "../core/router.js";
import { effect, useEffect } from "../vendor/preact.js";

const LEAST_REWRITE_MS = 400; // a browser refuses a page that changes its URL much faster

/** Milliseconds since 1970, or null if the file has no clock. */
export function recordedMs({ clock, recorded_at }, mediaMs) {
  const anchor = clock.findLast(({ media_ms }) => media_ms <= mediaMs);
  if (!anchor) return null;
  const movedMs = Date.parse(recorded_at) - Date.parse(clock[0].at);
  return Date.parse(anchor.at) + movedMs + mediaMs - anchor.media_ms;
}

/** The media time at which that moment was recorded, or 0 if the file began after it. */
export function mediaMsAt(file, isoTime) {
  const atMs = Date.parse(isoTime);
  const anchor = file.clock.findLast(({ media_ms }) => recordedMs(file, media_ms) <= atMs);
  return anchor ? anchor.media_ms + atMs - recordedMs(file, anchor.media_ms) : 0;
}

/** In the camera's zone, if its sender gave one that this browser knows, or else in the viewer's. */
export function timeOfDayFormat({ timezone }) {
  const parts = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  const options = { ...parts, timeZoneName: "short" };
  try {
    return new Intl.DateTimeFormat(undefined, { ...options, timeZone: timezone ?? undefined });
  } catch {
    return new Intl.DateTimeFormat(undefined, options);
  }
}

/** Seeks to the URL's `t`, in seconds, and keeps that up to date so that a link can be shared. */
export function usePlaceInUrl(playback) {
  const { path, query } = place.value;
  const hasMedia = playback.endMs > 0;
  useEffect(() => {
    if (!hasMedia) return;
    if (Number(query.t) >= 0) playback.seek(Number(query.t) * 1000);
    if (query.play) playback.toggle();
    let timer;
    function rewrite() {
      timer = null;
      const t = Math.round(playback.timeMs.peek()) / 1000 || null;
      const isHere = location.hash.split("?")[0] === `#${path}`;
      if (isHere) history.replaceState(history.state, "", href(path, { ...query, t, play: null }));
    }
    const stop = effect(() => {
      if (playback.timeMs.value >= 0) timer ??= setTimeout(rewrite, LEAST_REWRITE_MS);
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [playback, query, hasMedia]);
}
