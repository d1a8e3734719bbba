"""What a render looks and sounds like, as the ffmpeg program reads it."""

import numpy as np
import pytest

from tests.features.redaction.support import (
    H264,
    box,
    detail,
    pictures,
    probe,
    psnr_db,
    rendered,
    send,
    sound,
    span,
    streams,
    unit_types,
)
from tests.support.edits import with_edits
from tests.support.judge import ffmpeg
from tests.support.media import FRAGMENTED, clip, real, real_names, split

pytestmark = pytest.mark.embedded_only

# Detail everywhere, so that a blur shows wherever it is.
GRID = "testsrc2=s=192x128:r=10,drawgrid=w=4:h=4:c=white"
GOPS = ("-g", 10, "-sc_threshold", 0, "-crf", 16)
MIDDLE = (0.25, 0.25, 0.5, 0.5)


def made(folder, *options, source=GRID, seconds=4, name="in.mp4"):
    ffmpeg("-f", "lavfi", "-i", source, *options, "-t", seconds, folder / name)
    return folder / name


def blurred_cells(before, after, side=16):
    """The squares, by row and column, that have lost their detail."""
    rows, columns = (range(0, length, side) for length in before.shape)
    return {
        (y // side, x // side)
        for y in rows
        for x in columns
        if detail(after[y : y + side, x : x + side])
        < detail(before[y : y + side, x : x + side]) / 4
    }


def colour_shift(*paths):
    """Between the means of squares along the top."""
    old, new = (
        pictures(path, "bgr24")[1][:, :32].reshape(-1, 32, 6, 32, 3).mean(axis=(1, 3))
        for path in paths
    )
    return np.abs(old - new).max()


def cells(rows, columns):
    return {(row, column) for row in rows for column in columns}


@pytest.mark.parametrize("x264", ["bframes=0", "bframes=3:b-pyramid=normal:b-adapt=0", "cabac=0"])
async def test_only_the_gops_that_change_are_encoded(api, tmp_path, x264):
    source = made(tmp_path, *H264, *GOPS, "-x264-params", x264, seconds=5)
    boxes = [box(1200, 1500, (1200, *MIDDLE)), box(3900, 4000, (3900, *MIDDLE))]
    render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0)
    (times_ms, before), (kept_ms, after) = pictures(source), pictures(render.path)
    assert kept_ms == times_ms
    same = [n for n in range(50) if np.array_equal(before[n], after[n])]
    assert same == [*range(10), *range(20, 30), *range(40, 50)]
    assert (render.metadata["copied_frames"], render.metadata["encoded_frames"]) == (30, 20)
    hidden = {n: found for n in range(50) if (found := blurred_cells(before[n], after[n]))}
    assert hidden == dict.fromkeys((12, 13, 14, 39), cells(range(2, 6), range(3, 9)))
    assert psnr_db(before[10:20, :30], after[10:20, :30]) > 35
    # x264 signs its work in the kind of unit in which cameras put captions and places.
    assert (6 in unit_types(source), unit_types(render.path)) == (True, {1, 5, 7, 8})


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("open.mp4", (*H264, *GOPS, "-x264-params", "open-gop=1:bframes=3:b-adapt=0")),
        ("422.mp4", (*H264, *GOPS, "-pix_fmt", "yuv422p")),
        ("full-range.mp4", (*H264, *GOPS, "-pix_fmt", "yuvj420p")),
        ("interlaced.mp4", (*H264, *GOPS, "-flags", "+ildct")),
        ("refresh.mp4", (*H264, *GOPS, "-tune", "zerolatency", "-intra-refresh", 1)),
        ("mjpeg.mov", ("-c:v", "mjpeg", "-q:v", 2)),
        ("mpeg4.avi", ("-c:v", "mpeg4", "-q:v", 2, "-bf", 2)),
    ],
)
async def test_other_streams_keep_their_times_and_their_look(api, tmp_path, name, options):
    source = made(tmp_path, *options, name=name, seconds=3)
    boxes = [box(900, 1100, (900, *MIDDLE))]
    render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0)
    (_, before), (times_ms, after) = pictures(source), pictures(render.path)
    assert times_ms == [*range(0, 3000, 100)]
    assert [n for n in range(30) if blurred_cells(before[n], after[n])] == [9, 10]
    assert psnr_db(before[:, :30], after[:, :30]) > 33
    assert colour_shift(source, render.path) < 6


async def test_rgb_keeps_its_colours_under_a_matrix_that_players_know(api, tmp_path):
    # Flat, as lines of one pixel lose colour to 4:2:0 under any matrix.
    green = "color=0x20c040:s=192x128:r=10"
    source = made(tmp_path, "-c:v", "libx264rgb", *GOPS, source=green, seconds=1)
    render = await rendered(
        api, await send(api, source), tmp_path, [box(0, 100, (0, *MIDDLE))], box_pad=0
    )
    assert streams(render.path)[0]["color_space"] == "bt709"
    assert colour_shift(source, render.path) < 4


async def test_a_picture_that_changes_size_is_at_its_first_size_throughout(api, tmp_path):
    first = made(tmp_path, *H264, *GOPS, "-bf", 0, name="first.ts", seconds=1)
    later = ("-s", "384x256", "-output_ts_offset", 1)
    second = made(tmp_path, *H264, *GOPS, "-bf", 0, *later, name="second.ts", seconds=2)
    (source := tmp_path / "in.ts").write_bytes(first.read_bytes() + second.read_bytes())
    render = await rendered(
        api, await send(api, source), tmp_path, [box(1100, 1200, (1100, *MIDDLE))]
    )
    assert [each["width"] for each in probe(render.path, "-show_frames")["frames"]] == [192] * 30


async def test_a_box_moves_between_keyframes_holds_outside_them_and_is_padded(api, tmp_path):
    source = made(tmp_path, *H264, *GOPS, seconds=2)
    left, right = ((x / 12, 3 / 8, 2 / 12, 2 / 8) for x in (1, 9))
    boxes = [box(200, 1500, (500, *left), (900, *right))]
    render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0.5)
    before, after = pictures(source)[1], pictures(render.path)[1]
    first_columns = {1: None, 2: 0, 5: 0, 6: 2, 7: 4, 8: 6, 9: 8, 14: 8, 15: None}
    for number, first in first_columns.items():
        expected = set() if first is None else cells(range(2, 6), range(first, first + 4))
        assert blurred_cells(before[number], after[number]) == expected


async def test_boxes_at_the_edge_of_no_size_or_overlapping_and_zones_all_render(api, tmp_path):
    source = made(tmp_path, *H264, *GOPS, seconds=1)
    boxes = [
        box(0, 100, (0, 0, 0, 1, 1)),
        box(100, 200, (100, 1, 1, 0, 0)),
        box(100, 200, (100, 0.5, 0.5, 0, 0)),
        box(250, 250, (250, 0.75, 0.75, 0.25, 0.25)),  # an instant, while picture 2 is shown
        box(300, 400, (300, 0.25, 0.25, 0.25, 0.5)),
        box(300, 400, (300, 0.25, 0.25, 0.5, 0.25)),
    ]
    zones = [{"x": 0, "y": 0, "w": 1 / 12, "h": 1 / 8}]
    render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0, zones=zones)
    before, after = pictures(source)[1], pictures(render.path)[1]
    assert [blurred_cells(before[n], after[n]) - {(0, 0)} for n in range(5)] == [
        cells(range(8), range(12)) - {(0, 0)},
        set(),
        cells((6, 7), (9, 10, 11)),
        cells(range(2, 6), range(3, 6)) | cells((2, 3), range(3, 9)),
        set(),
    ]
    assert all((0, 0) in blurred_cells(*pair) for pair in zip(before, after, strict=True))


async def test_a_box_is_on_the_picture_as_displayed_which_is_not_turned_twice(api, tmp_path):
    stored = made(tmp_path, *H264, *GOPS, seconds=0.3).read_bytes()
    one, at = 1 << 16, stored.index(b"tkhd") + 44
    turns = [(0, one, -one, 0), (-one, 0, 0, -one), (0, -one, one, 0)]
    for a, b, c, d in [*turns, (-one, 0, 0, one), (0, one, one, 0)]:
        matrix = np.array([a, b, 0, c, d], ">i4").tobytes()
        (source := tmp_path / "turned.mp4").write_bytes(stored[:at] + matrix + stored[at + 20 :])
        boxes = [box(0, 300, (0, 0, 0.25, 0.25, 0.25))]
        render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0)
        before, after = pictures(source)[1][0], pictures(render.path)[1][0]
        rows, columns = (length // 64 for length in before.shape)
        assert blurred_cells(before, after) == cells(range(rows, 2 * rows), range(columns))


async def test_a_muted_span_is_silent_and_the_rest_is_where_it_was(api, tmp_path):
    source = made(tmp_path, "-ac", 2, source="aevalsrc=sin(2*PI*(200+90*t)*t)/2:s=44100")
    spans = [span(1000, 1500), span(1400, 2000), span(3900, 9000), box(0, 9, (0, *MIDDLE))]
    render = await rendered(api, await send(api, source), tmp_path, spans, mute_pad_ms=100)
    assert (render.metadata["muted_count"], render.metadata["blurred_count"]) == (3, 0)
    before, after = sound(source, 44_100), sound(render.path, 44_100)
    assert abs(len(before) - len(after)) < 1024

    def between(start_ms, end_ms):
        return slice(round(start_ms * 44.1), round(end_ms * 44.1))

    for start_ms, end_ms in [(900, 2100), (3800, 4000)]:
        assert np.abs(after[between(start_ms, end_ms)]).max() < 0.01
        assert np.abs(after[between(start_ms + 60, end_ms - 60)]).max() == 0
    for heard in (between(30, 890), between(2110, 3790)):
        assert (after[heard] - before[heard]).std() < 0.003  # a sample out of step gives 0.013


async def test_a_gap_and_a_variable_frame_rate_keep_their_times(api, tmp_path):
    uneven = ("-vf", "select='gt(mod(n*n,7),0)+not(mod(n,10))'", "-fps_mode", "passthrough")
    keys = ("-force_key_frames", "expr:gte(t,n_forced)", "-sc_threshold", 0)
    muxing = ("-movflags", f"{FRAGMENTED}+delay_moov", "-f", "mp4")
    whole = made(tmp_path, "-f", "lavfi", "-i", "sine", *uneven, *H264, *keys, *muxing, seconds=7)
    init, fragments = split(whole.read_bytes())
    data = b"".join([init, *fragments[:2], *fragments[5:]])
    (source := tmp_path / "gap.mp4").write_bytes(data)
    boxes = [box(1000, 1001, (1000, *MIDDLE)), span(6000, 6100)]
    render = await rendered(api, await api.upload(data), tmp_path, boxes)
    times_ms = pictures(source)[0]
    assert pictures(render.path)[0] == times_ms
    assert (len(set(np.diff(times_ms))), max(np.diff(times_ms))) == (3, 3100)
    assert render.metadata["copied_frames"] > render.metadata["encoded_frames"] > 0
    is_heard = np.abs(sound(render.path)[: 6900 * 16]).reshape(-1, 1600).max(axis=1) > 0.05
    assert [is_heard[n] for n in (10, 25, 45, 52, 60, 65)] == [1, 0, 0, 1, 0, 1]


async def test_hdr_stays_hdr(api, tmp_path):
    light = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    tags = ("-color_primaries", "bt2020", "-color_trc", "smpte2084", "-colorspace", "bt2020nc")
    x265 = ("-x265-params", f"log-level=none:master-display={light}:max-cll=1000,400")
    source = made(tmp_path, "-c:v", "libx265", "-pix_fmt", "yuv420p10le", *tags, *x265, seconds=0.5)
    boxes = [box(0, 500, (0, *MIDDLE))]
    render = await rendered(api, await send(api, source), tmp_path, boxes, box_pad=0)

    def look(path):
        frame = probe(path, "-show_frames")["frames"][0]
        levels = [
            each
            for each in frame["side_data_list"]
            if "light" in str(each).lower() or "Mast" in str(each)
        ]
        return levels, {name: frame[name] for name in frame if name.startswith(("color", "pix"))}

    assert look(render.path) == look(source)
    assert len(look(source)[0]) == 2
    before, after = pictures(source)[1][2], pictures(render.path)[1][2]
    assert blurred_cells(before, after) == cells(range(2, 6), range(3, 9))
    assert psnr_db(before[:30], after[:30]) > 33


async def test_what_an_edit_list_hides_is_not_in_the_file(api, tmp_path):
    (whole := tmp_path / "whole.mp4").write_bytes(clip(3, movflags=""))
    ffmpeg("-ss", 0.5, "-i", whole, "-c", "copy", source := tmp_path / "cut.mp4")
    render = await rendered(api, await send(api, source), tmp_path, [span(0, 1)])

    def stored(path):
        return probe(path, "-ignore_editlist", 1, "-count_packets", "-show_streams")["streams"]

    assert [int(stored(path)[0]["nb_read_packets"]) for path in (source, render.path)] == [30, 25]
    assert int(stored(render.path)[1]["nb_read_packets"]) <= 2.6 * 16_000 / 1024 + 1
    assert render.metadata["copied_frames"] == 20


@pytest.mark.parametrize("spans_ms", [[(0, 1500)], [(500, 1000), (2500, 4000)], [(0, 4000)]])
async def test_what_was_trimmed_from_the_middle_or_the_end_stays_out(api, tmp_path, spans_ms):
    whole = made(tmp_path, "-f", "lavfi", "-i", "sine", *H264, *GOPS)
    (source := tmp_path / "cut.mp4").write_bytes(with_edits(whole.read_bytes(), *spans_ms))
    render = await rendered(api, await send(api, source), tmp_path, [span(0, 1)], mute_pad_ms=0)
    kept_ms = [*range(0, sum(end - start for start, end in spans_ms), 100)]
    assert pictures(render.path)[0] == kept_ms
    loudness = np.abs(sound(render.path))
    assert [
        at for at in range(0, 4000, 100) if loudness[at * 16 + 640 :][:320].sum() > 1
    ] == kept_ms


async def test_only_the_video_and_the_first_audio_track_are_left(api, tmp_path):
    source = real("gopro-gps-timecode-tracks.mp4")
    render = await rendered(api, await send(api, source), tmp_path, [span(0, 100)])
    assert len(streams(source)) > 2
    assert [each["codec_type"] for each in streams(render.path)] == ["video", "audio"]
    for mark in (b"GPS5", b"udta", b"GoPro"):
        assert mark in source.read_bytes()
        assert mark not in render.path.read_bytes()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name", [n for n in real_names("*.*") if not n.startswith(("refuse", "manifest"))]
)
async def test_real_media_renders_at_its_size_and_length(api, tmp_path, name):
    file_id = await send(api, real(name))
    marks = [box(0, 50, (0, *MIDDLE)), span(0, 50)]
    render = await rendered(api, file_id, tmp_path, marks)
    source, result = await api.file(file_id), await api.file(render.metadata["render_id"])
    assert (result["warnings"], render.metadata.get("damaged_frames")) == ([], None)
    firsts = {track["type"]: track for track in source["tracks"][::-1] if track["duration_ms"]}
    assert {track["type"] for track in result["tracks"]} == firsts.keys() & {"video", "audio"}
    for track in result["tracks"]:
        given = firsts[track["type"]]
        assert abs(track["duration_ms"] - given["duration_ms"]) <= 45
        assert [track.get(n) for n in ("width", "height", "rotation")] == [
            given.get(n) for n in ("width", "height", "rotation")
        ]
