// Definitions to start from.

import { get, post } from "../core/api.js";

export const inWindows = (window_ms, overlap_ms = 0) => ({
  mode: "segment",
  window_ms,
  overlap_ms,
});

export const TEMPLATES = {
  "frames-and-cuts": {
    title: "Frames and cuts",
    steps: {
      probe: { type: "probe" },
      frames: { type: "sample_frames", granularity: inWindows(2000) },
      scenes: { type: "detect_scenes", granularity: inWindows(2000) },
    },
  },
  transcript: {
    title: "Frames and a transcript",
    steps: {
      frames: { type: "sample_frames", granularity: inWindows(10_000) },
      transcript: { type: "transcribe", granularity: inWindows(26_000, 2000) },
    },
  },
  "redact-after-review": {
    title: "Blur faces and text and mute private data, after a review",
    steps: {
      frames: { type: "sample_frames", granularity: inWindows(10_000) },
      faces: { type: "detect_faces", granularity: inWindows(10_000) },
      text: { type: "detect_text", granularity: inWindows(10_000) },
      transcript: { type: "transcribe", granularity: inWindows(300_000, 20_000) },
      pii: { type: "detect_pii", needs: ["transcript"] },
      review: {
        type: "review",
        needs: ["faces", "text", "pii"],
        with: {
          instructions:
            "Watch it through. Box each face and plate that was missed, clear signs that should stay, and mute names.",
        },
      },
      redacted: {
        type: "redact_render",
        needs: ["review"],
        with: { kinds: ["face", "pii.spoken", "text.visible"] },
      },
    },
  },
};

/** The id of the pipeline of that name, which is made of these steps if there is none. */
export async function pipelineOf(name, steps) {
  const [found] = (await get("/pipelines", { name })).data;
  return (found ?? (await post("/pipelines", { name, definition: { steps } }))).id;
}

/** What “Redact” runs on a clip. Its last step makes a copy even where nothing is to be hidden. */
export const FOR_SHARING = [
  "redact-for-sharing",
  {
    ...TEMPLATES["redact-after-review"].steps,
    shared: { type: "publish", needs: ["redacted"], with: { source: "redacted" } },
  },
];
