// A file's picture and its controls. The children are drawn over the picture, at its exact size.

import { mediaTime } from "../core/format.js";
import { Problem } from "../ui/basics.js";
import { IconButton } from "../ui/icons.js";
import { html, useMemo } from "../vendor/preact.js";
import { fixAt } from "./route.js";
import { recordedMs, timeOfDayFormat } from "./time-of-day.js";
import { VideoScreen } from "./video-screen.js";

const WITHOUT_MEDIA = {
  deleted: "The file was deleted.",
  failed: "The file has no media to play.",
  processing: "The file is being converted.",
};

function Controls({ playback, endMs }) {
  const [timeMs, isPlaying] = [playback.timeMs.value, playback.isPlaying.value];
  const isMuted = playback.isMuted.value;
  function toggleSound() {
    playback.isMuted.value = !isMuted;
  }
  return html`
    <div class="controls">
      <${IconButton} icon=${isPlaying ? "pause" : "play"} label=${isPlaying ? "Pause" : "Play"}
        onClick=${() => playback.toggle()} />
      <${IconButton} icon="back" label="Previous frame" onClick=${() => playback.step(-1)} />
      <${IconButton} icon="forward" label="Next frame" onClick=${() => playback.step(1)} />
      <input type="range" aria-label="Position" aria-valuetext=${mediaTime(timeMs)} max=${endMs}
        step="any" value=${timeMs} onInput=${(event) => playback.seek(event.target.valueAsNumber)} />
      <span class="clock">
        <span role="timer">${mediaTime(timeMs, 3)}</span>
        <span class="muted"> / ${mediaTime(endMs, 0)}</span>
      </span>
      <${IconButton} icon=${isMuted ? "silent" : "sound"} label="Sound off"
        aria-pressed=${isMuted} onClick=${toggleSound} />
    </div>`;
}

function MomentOfDay({ playback, file, route }) {
  const format = useMemo(() => timeOfDayFormat(file), [file.timezone]);
  const timeMs = playback.timeMs.value;
  const [atMs, speedKph] = [recordedMs(file, timeMs), route && fixAt(route, timeMs)?.speed_kph];
  const parts = [
    atMs !== null && format.format(atMs),
    Number.isFinite(speedKph) && `${Math.round(speedKph)} km/h`,
  ];
  return (
    parts.some(Boolean) && html`<p class="moment-of-day">${parts.filter(Boolean).join(" · ")}</p>`
  );
}

const Loading = ({ playback }) =>
  playback.isSeeking.value && html`<span class="badge seeking">Loading…</span>`;

function Source({ playback }) {
  const error = playback.problem.value;
  if (error) return html`<${Problem} error=${error} />`;
  return (
    playback.isProxied.value &&
    html`<p class="muted">
      This browser cannot play the original, so the server converts it as you watch, with every frame.
    </p>`
  );
}

export function Player({ playback, file, route, children }) {
  const track = file.tracks.find(({ type }) => type === "video");
  const hasMedia = playback.endMs > 0 && file.status !== "deleted";
  const shape = { "--ratio": String(track?.height ? track.width / track.height : 16 / 9) };
  return html`
    <div class="player">
      <div class="stage">
        <div class="picture" style=${shape}>
          ${
            hasMedia
              ? html`<${VideoScreen} playback=${playback} />${children}<${Loading} playback=${playback} />`
              : html`<p>${WITHOUT_MEDIA[file.status] ?? "Waiting for the first media…"}</p>`
          }
        </div>
      </div>
      ${hasMedia && html`<${Controls} playback=${playback} endMs=${playback.endMs} />`}
      ${hasMedia && html`<${MomentOfDay} playback=${playback} file=${file} route=${route} />`}
      ${hasMedia && html`<${Source} playback=${playback} />`}
    </div>`;
}
