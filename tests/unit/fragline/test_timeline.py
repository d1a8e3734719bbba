from fragline.timeline import LateSpan
from tests.support.boxes import AUDIO, VIDEO, Played, fragment, init, muxed, run, seconds

HOUR_MS = 3_600_000


def video_only(first_s, end_s):
    return [fragment(run(VIDEO, second * 1000)) for second in range(first_s, end_s)]


def test_zero_is_the_earliest_sample_and_waits_for_every_track():
    epoch_ms = 1_721_482_856_160
    played = Played(init())
    assert played.add(fragment(run(VIDEO, epoch_ms + 200))) == 0
    assert played.add(fragment(run(AUDIO, epoch_ms))) == 1000
    assert played.advance.boundaries_ms == [1200]


def test_edit_lists_delay_a_track_and_hide_its_start():
    edits = {VIDEO: [(0, 300)], AUDIO: [(500, -1), (0, 0)]}
    played = Played(init(edits=edits), muxed(0))
    marks = [played.timeline.mark_ms(track) for track in played.timeline.tracks.values()]
    assert marks == [700, 1500]


def test_a_whole_gop_marks_its_presentation_end_and_a_part_its_decode_end():
    closed = run(VIDEO, 0, 300, shifts=(100, 200, 0))
    assert Played(init(["vide"]), fragment(closed)).timeline.watermark_ms == 300
    with_hole = run(VIDEO, 0, 200, shifts=(100, 200))
    assert Played(init(["vide"]), fragment(with_hole)).timeline.watermark_ms == 100
    negative = run(VIDEO, 0, 300, shifts=(0, 100, -100), is_key=False)
    assert Played(init(["vide"]), fragment(negative)).timeline.watermark_ms == 200


def test_a_missing_tfdt_continues_and_a_negative_one_is_negative():
    played = Played(init(["vide"]), fragment(run(VIDEO, -200)), fragment(run(VIDEO, None)))
    assert (played.advance.boundaries_ms, played.warnings) == ([1000, 2000], set())


def test_gaps_and_overlaps_stay_on_the_timeline():
    played = Played(init(), muxed(0), muxed(500), muxed(1500 + HOUR_MS))
    assert played.advance.boundaries_ms == [1000, 1500, 2500 + HOUR_MS]
    assert "discontinuity" not in played.warnings


def test_a_clock_reset_continues_from_the_end_with_one_shift_for_all_tracks():
    for restart_ms in (1499, 2001 + HOUR_MS):
        played = Played(init(), *seconds(2))
        played.add(fragment(run(VIDEO, restart_ms)), fragment(run(AUDIO, restart_ms + 40)))
        assert [played.timeline.mark_ms(t) for t in played.timeline.tracks.values()] == [3000, 3040]
        assert [code for code, _, _ in played.advance.warnings] == ["discontinuity"]


def test_audio_holds_the_watermark_until_it_is_over_30_s_behind():
    played = Played(init(), muxed(0))
    assert played.add(*video_only(1, 32)) == 1000
    assert played.warnings == set()
    assert played.add(*video_only(32, 33)) == 33_000
    assert played.warnings == {"track_stalled"}


def test_a_gap_on_all_tracks_is_no_stall():
    played = Played(init(), muxed(0), *video_only(600, 602))
    assert (played.timeline.watermark_ms, played.warnings) == (1000, set())
    assert played.add(fragment(run(AUDIO, 600_000, 2000))) == 602_000
    assert played.warnings == set()


def test_audio_leads_while_the_video_is_stalled():
    played = Played(init(), muxed(0), *(fragment(run(AUDIO, s * 1000)) for s in range(1, 35)))
    assert played.advance.boundaries_ms == [1000, 33_000, 34_000, 35_000]


def test_a_data_track_does_not_hold_the_watermark():
    assert Played(init(["vide", "meta"]), *video_only(0, 2)).timeline.watermark_ms == 2000


def test_a_second_of_late_samples_is_a_warning_and_more_is_late_media():
    played = Played(init(), muxed(0), *video_only(1, 40))
    assert played.add(fragment(run(AUDIO, 1000))) == 40_000
    assert "late_samples" in played.warnings
    assert played.advance.late_spans == []
    played.add(fragment(run(AUDIO, 2000, 500)))
    assert played.advance.late_spans == [LateSpan(AUDIO, 1000, 2500)]


def test_the_stored_state_does_not_grow_with_the_file():
    played = Played(init(), *seconds(50))
    early = len(played.timeline.dump())
    played.add(*(muxed(second * 1000) for second in range(50, 900)))
    assert len(played.timeline.dump()) < early + 30
