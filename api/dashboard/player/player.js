// A file's picture and its controls. The children are drawn over the picture, at its exact size.

import { mediaTime } from "../core/format.js";
import { useAction } from "../core/loading.js";
import { Notice, Problem } from "../ui/basics.js";
import { IconButton } from "../ui/icons.js";
import { html, useState } from "../vendor/preact.js";
import { canPlay } from "./codecs.js";
import { FrameScreen } from "./frame-screen.js";
import { sampleFrames } from "./frames.js";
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

/** Says what the browser leaves out. A pipeline may sample few frames or none, so it offers more. */
function Shortfall({ file, track, showsFrames }) {
  const [isAsked, setAsked] = useState(false);
  const sampling = useAction(() => sampleFrames(file.id).then(() => setAsked(true)));
  const sound = file.tracks.find(({ type }) => type === "audio");
  if (showsFrames && track) {
    const offer = html`<button aria-busy=${sampling.isBusy} onClick=${sampling.run}>Sample 5 frames a second</button>`;
    return html`
      <${Notice} tone="waiting" action=${!isAsked && offer}>
        This browser cannot play this ${track.codec} video, so sampled frames are shown, without sound.
        <${Problem} error=${sampling.error} />
      <//>`;
  }
  const isSilent = sound && (showsFrames || !canPlay(sound));
  return (
    isSilent &&
    html`<${Notice} tone="waiting">This browser cannot play the ${sound.codec} sound.<//>`
  );
}

export function Player({ playback, file, children }) {
  const track = file.tracks.find(({ type }) => type === "video");
  const hasMedia = playback.endMs > 0 && file.status !== "deleted";
  const showsFrames = playback.showsFrames.value;
  const screen = showsFrames ? FrameScreen : VideoScreen;
  const shape = { "--ratio": String(track?.height ? track.width / track.height : 16 / 9) };
  return html`
    <div class="player">
      <div class="stage">
        <div class="picture" style=${shape}>
          ${
            hasMedia
              ? html`<${screen} playback=${playback} file=${file} />${children}`
              : html`<p>${WITHOUT_MEDIA[file.status] ?? "Waiting for the first media…"}</p>`
          }
        </div>
      </div>
      ${hasMedia && html`<${Controls} playback=${playback} endMs=${playback.endMs} />`}
      ${hasMedia && html`<${Shortfall} file=${file} track=${track} showsFrames=${showsFrames} />`}
    </div>`;
}
