"""Real speech, through a real Whisper model."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.features.redaction.support import metadata_of, redact, saved_render, send, sound
from tests.support.api import segment, until
from tests.support.judge import ffmpeg
from tests.support.media import clip, manifest, need, real, split
from tests.support.processes import fragline

pytestmark = pytest.mark.embedded_only

JFK = "speech-jfk.flac"
IN_SECONDS = ("-frag_duration", 1_000_000, "-movflags", "empty_moov+default_base_moof", "-f", "mp4")
WINDOWED = segment("transcribe", 8000, 2000)


def plain_words(text):
    return re.findall(r"[a-z0-9]+", text.lower())


def word_errors(heard, said):
    """The edit distance, as a share of what was said."""
    row = list(range(len(heard) + 1))
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1] / len(said)


async def words_of(api, run_id, namespace):
    return [each for each in await api.cuts(run_id, namespace) if each["kind"] == "speech.word"]


def text_of(annotations):
    return plain_words(" ".join(each["text"] for each in annotations))


@pytest.mark.heavy
async def test_speech_is_transcribed_in_both_modes(api):
    run_id = await api.start(
        {"parts": WINDOWED, "whole": {"type": "transcribe"}}, await send(api, real(JFK))
    )
    await api.succeeded(run_id, 110)
    said = plain_words(manifest(JFK)["transcript"])
    for namespace in ("parts", "whole"):
        words, found = await words_of(api, run_id, namespace), await api.cuts(run_id, namespace)
        assert word_errors(text_of(words), said) <= 0.1
        assert text_of(each for each in found if each["kind"] == "speech.segment") == text_of(words)
        (americans,) = (each for each in words if "Americans" in each["text"])
        assert 1300 < americans["start_ms"] < americans["end_ms"] < 2600
    assert len(await api.outputs(run_id, "parts")) == 2
    metadata = await metadata_of(api, run_id, "whole")
    assert (metadata["word_count"], metadata["language"], metadata["truncated"]) == (
        len(words),
        "en",
        False,
    )


@pytest.mark.heavy
async def test_words_at_seams_come_once_and_while_the_upload_goes_on(api):
    init, fragments = split(
        ffmpeg("-stream_loop", 2, "-i", real(JFK), "-c:a", "aac", *IN_SECONDS, "-")
    )
    file_id = await api.new_file(init)
    run_id = await api.start({"text": WINDOWED}, file_id)
    await api.put_fragments(file_id, fragments[:9])
    (first,) = await api.some_outputs(run_id, "text", 1)

    async def watermark_ms():
        return (await api.run(run_id))["steps"][0]["watermark_ms"]

    assert await until(watermark_ms) == first["window"]["end_ms"] - 1000
    await api.put_fragments(file_id, fragments[9:], 9)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id, 110)
    assert text_of(await words_of(api, run_id, "text")).count("country") == 6
    outputs = await api.outputs(run_id, "text")
    seams_ms = [0, *(each["window"]["end_ms"] - 1000 for each in outputs[:-1]), 34_000]
    for each, from_ms, until_ms in zip(outputs, seams_ms, seams_ms[1:], strict=False):
        for word in each["output"]["annotations"]:
            assert from_ms <= word["start_ms"] <= word["end_ms"] <= until_ms


@pytest.mark.heavy
async def test_no_word_comes_before_late_audio_or_out_of_silence(api, tmp_path):
    video = ("-f", "lavfi", "-i", "testsrc2=s=160x90:r=10", "-itsoffset", 4, "-i", real(JFK))
    codecs = ("-c:v", "libx264", "-preset", "ultrafast", "-g", 10, "-c:a", "aac", "-t", 15)
    late = ffmpeg(
        *video, *codecs, "-movflags", "frag_keyframe+delay_moov+default_base_moof", "-f", "mp4", "-"
    )
    miswired = "pan=stereo|c0=c0|c1=-1*c0"  # the channels cancel each other
    quiet = ffmpeg(
        "-i", real(JFK), "-af", f"apad=whole_dur=70,{miswired}", "-c:a", "aac", *IN_SECONDS, "-"
    )
    for data, (from_ms, until_ms) in ((late, (3950, 15_100)), (quiet, (0, 11_100))):
        run_id = await api.start({"text": {"type": "transcribe"}}, await api.upload(data))
        await api.succeeded(run_id, 110)
        words = await words_of(api, run_id, "text")
        assert 20 <= len(words) <= 24
        assert from_ms <= words[0]["start_ms"] < from_ms + 700
        assert until_ms - 1200 < words[-1]["end_ms"] <= until_ms


@pytest.mark.heavy
async def test_a_spoken_phone_number_is_gone_and_the_words_around_it_remain(api, tmp_path):
    need(shutil.which("espeak-ng"), "espeak-ng")
    sentence = "Please call my office at 4 1 5, 5 5 5, 0 1 3 2. Thank you very much for your help."
    source = tmp_path / "call.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "145", "-w", source, sentence], check=True)  # noqa: ASYNC221
    steps = {
        "text": {"type": "transcribe"},
        "pii": {"type": "detect_pii", "needs": ["text"]},
        "render": redact("pii", kinds=["pii.spoken"]),
    }
    run_id = await api.start(steps, await send(api, source))
    render = await saved_render(api, run_id, tmp_path)
    (found,) = await api.cuts(run_id, "pii")
    assert (found["label"], re.sub(r"\D", "", found["text"])) == ("phone", "4155550132")
    assert np.abs(sound(render.path)[found["start_ms"] * 16 : found["end_ms"] * 16]).max() == 0
    again = await api.start({"text": steps["text"]}, render.metadata["output_file_id"])
    await api.succeeded(again)
    heard = " ".join(text_of(await words_of(api, again, "text")))
    assert re.fullmatch(r"please call my office( at)? thank you very much for your help", heard)


@pytest.mark.heavy
async def test_the_preset_writes_the_redacted_video_beside_the_results(with_face_model, tmp_path):
    face = real("face-then-no-face-late-audio.mov")
    ffmpeg("-i", face, "-t", 0.5, "-an", "-s", "320x180", tmp_path / "me.mp4")
    (tmp_path / "nobody.mp4").write_bytes(clip(1, audio=False))
    for stem, face_count in (("me", 1), ("nobody", 0)):
        done = await fragline("run", f"{stem}.mp4", "--preset", "redact", "--json", cwd=tmp_path)
        assert done.json["renders"] == [str(tmp_path / f"{stem}-fragline/{stem}-redacted.mp4")]
        said = {key: each[0]["output"]["metadata"] for key, each in done.json["outputs"].items()}
        assert said["faces"]["face_count"] == face_count
        assert said["redacted"]["blurred_count"] == face_count + said["text"]["text_count"]
        assert ffmpeg("-i", done.json["renders"][0], "-f", "framecrc", "-").count(b"\n0,") >= 10


@pytest.mark.heavy
async def test_the_folder_of_a_redaction_is_safe_to_share_whole(tmp_path):
    need(shutil.which("espeak-ng"), "espeak-ng")
    speak = ["espeak-ng", "-v", "en-us", "-s", "145", "-w", tmp_path / "a.wav"]
    subprocess.run([*speak, "My office is at 4 1 5, 5 5 5, 0 1 3 2."], check=True)  # noqa: ASYNC221
    ffmpeg(
        "-f", "lavfi", "-i", "color=s=64x48:r=2:d=4", "-i", tmp_path / "a.wav", tmp_path / "a.mp4"
    )
    steps = {
        "frames": {"type": "sample_frames"},
        "text": {"type": "transcribe"},
        "pii": {"type": "detect_pii", "needs": ["text"]},
        "copy": redact("pii", kinds=["pii.spoken"]),
    }
    (tmp_path / "d.json").write_text(json.dumps({"steps": steps}))
    done = await fragline(
        "run", "a.mp4", "--definition", "d.json", "--private", "own", cwd=tmp_path
    )
    assert (done.status, "1 muted" in done.out) == (0, True)
    shared = tmp_path / "a-fragline"
    assert sorted(path.name for path in shared.iterdir()) == ["a-copy.mp4", "results.json"]
    assert re.search(r'"text": "|office', (shared / "results.json").read_text()) is None
    assert "office" in (tmp_path / "own/results.json").read_text()
    assert list(tmp_path.glob("own/frames/*.jpg"))


async def test_a_missing_track_gives_an_empty_output_and_needs_no_model(api):
    steps = {"text": WINDOWED, "pii": {"type": "detect_pii", "needs": ["text"]}}
    run_id = (await api.succeeded(await api.start(steps, await api.upload(clip(audio=False)))))[
        "id"
    ]
    empty = {"word_count": 0, "segment_count": 0, "truncated": False, "language": None}
    assert await metadata_of(api, run_id, "text") == empty | {"model": None}
    assert await metadata_of(api, run_id, "pii") == {"match_count": 0}
    sound_only = ffmpeg("-f", "lavfi", "-i", "sine=d=1", *IN_SECONDS, "-")
    run_id = await api.start({"faces": {"type": "detect_faces"}}, await api.upload(sound_only))
    await api.succeeded(run_id)
    assert await metadata_of(api, run_id, "faces") == {"face_count": 0, "model": None}


async def test_a_folder_that_holds_no_model_fails_the_step_and_names_the_setting(tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(1))
    (tmp_path / "d.json").write_text('{"steps": {"text": {"type": "transcribe"}}}')
    arguments, model = ("run", "a.mp4", "--definition", "d.json"), {"FRAGLINE_WHISPER_MODEL": "."}
    done = await fragline(*arguments, cwd=tmp_path, env=model)
    assert done.status == 1
    assert "'.' of FRAGLINE_WHISPER_MODEL cannot be loaded. It needs a Whisper model" in done.err
    assert "tried again" not in done.err


@pytest.mark.parametrize(("word_count", "kinds_kept"), [(4000, 2), (9000, 1), (60_000, 1)])
def test_an_output_keeps_segments_in_order_and_words_only_if_all_fit(word_count, kinds_kept):
    from fragline.outputs import validate_output
    from stepruntime.steps.transcribe.job import Transcript
    from stepruntime.steps.transcribe.pieces import Heard

    transcript = Transcript((0, 1 << 40), 1 << 40)
    transcript.add(
        Heard(" yes" + "." * (n % 4 == 3), n * 300, n * 300 + 300, 0.9) for n in range(word_count)
    )
    output = validate_output(transcript.output("en"))
    counts = {"word_count": word_count, "segment_count": word_count // 4}
    assert output["metadata"] == {**counts, "truncated": kinds_kept == 1, "language": "en"}
    assert len({each["kind"] for each in output["annotations"]}) == kinds_kept
    starts_ms = [each["start_ms"] for each in output["annotations"] if "segment" in each["kind"]]
    assert starts_ms == [*range(0, 1200 * len(starts_ms), 1200)]
    assert len(starts_ms) >= min(word_count // 4, 9000)


def test_digits_with_pauses_keep_every_utterance_and_another_word_only_one():
    from stepruntime.steps.transcribe.pieces import RATE, Heard, SpeechPiece, Utterance

    piece = SpeechPiece([Utterance(at_s * RATE, np.zeros(2 * RATE)) for at_s in (10, 20, 30)])
    for text, span_ms in ((" 62910", (20_000, 30_700)), (" hello", (20_000, 22_000))):
        assert piece.on_timeline(Heard(text, 1800, 4700, 1))[1:3] == span_ms
