// A stream's cameras side by side, each playing from whichever file has the playhead's time.

import { get } from "../core/api.js";
import { useLoad } from "../core/loading.js";
import { href } from "../core/router.js";
import { usePlayback } from "../player/playback.js";
import { VideoScreen } from "../player/video-screen.js";
import { computed, html, useEffect, useMemo } from "../vendor/preact.js";
import { spanAt } from "./day.js";

const MOST_DRIFT_MS = 700;

function Playing({ day, camera, piece, file }) {
  const playback = usePlayback(file);
  const shiftMs = piece.mediaMs - piece.start_ms;
  const catchUp = () => playback.seek(day.timeMs.peek() + shiftMs);
  useMemo(catchUp, [playback]); // before its screen loads anything
  useEffect(() => {
    function onTime(mediaMs) {
      const [timeMs, isLead] = [mediaMs - shiftMs, day.lead === camera];
      playback.isMuted.value = !isLead;
      if (!day.isPlaying.peek() || playback.isSeeking.peek()) return;
      if (!isLead) return Math.abs(timeMs - day.timeMs.peek()) > MOST_DRIFT_MS && catchUp();
      if (timeMs >= piece.end_ms - 1 || mediaMs >= playback.endMs - 1) day.goOn(piece.end_ms);
      else day.timeMs.value = timeMs;
    }
    const stops = [
      day.sought.subscribe(() => spanAt([piece], day.timeMs.peek()) && catchUp()),
      day.isPlaying.subscribe((isPlaying) => {
        playback.isPlaying.value = isPlaying;
      }),
      playback.timeMs.subscribe(onTime),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }, [playback, piece.end_ms]);
  const problem = playback.problem.value;
  return html`<${VideoScreen} playback=${playback} />${problem && html`<p>${problem.message}</p>`}`;
}

function Footage({ piece, ...rest }) {
  const { data: file, error } = useLoad(() => get(`/files/${piece.fileId}`), [piece.end_ms]);
  const track = file?.tracks.find(({ type }) => type === "video");
  const shape = { "--ratio": String(track?.height ? track.width / track.height : 16 / 9) };
  return html`
    <div class="picture" style=${shape}>
      ${file ? html`<${Playing} piece=${piece} file=${file} ...${rest} />` : html`<p>${error?.message}</p>`}
    </div>`;
}

export function Camera({ day, lane }) {
  const here = useMemo(
    () =>
      computed(
        () => spanAt(lane.pieces, day.timeMs.value) ?? !!spanAt(lane.onDevice, day.timeMs.value),
      ),
    [day, lane],
  ).value;
  const name = lane.camera ?? "Camera";
  const without = here
    ? "This is only on the card. Make a clip to fetch it."
    : "No footage of this time.";
  return html`
    <section class="player" aria-label=${name}>
      <div class="stage">
        ${
          here.fileId
            ? html`<${Footage} key=${here.fileId + here.start_ms} day=${day} camera=${lane.camera} piece=${here} />`
            : html`<div class="picture" style=${{ "--ratio": String(16 / 9) }}><p>${without}</p></div>`
        }
      </div>
      <div class="row">
        <strong>${name}</strong>${here.fileId && html`<a href=${href(`/files/${here.fileId}`)}>Open its file</a>`}
      </div>
    </section>`;
}
