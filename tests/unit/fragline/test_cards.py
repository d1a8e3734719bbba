from datetime import datetime

import pytest

from fragline.cards.names import layout_of, read_name
from fragline.cards.sidecars import Sidecars
from fragline.errors import FraglineError

AT = datetime(2026, 3, 1, 14, 3)


@pytest.mark.parametrize(
    ("path", "make", "camera", "kind"),
    [
        ("DCIM/Movie/2026_0301_140300_000538F.MP4", "Viofo", "front", "normal"),
        ("DCIM/Movie/RO/2026_0301_140300_000538I.MP4", "Viofo", "cabin", "event"),
        ("DCIM/Movie/Parking/2026_0301_140300_000538PR.MP4", "Viofo", "rear", "parking"),
        ("2026_0301_140300_PT.mp4", "Viofo", "telephoto", "parking"),
        ("20260301140300_000123.TS", "Viofo", "front", "normal"),
        ("Normal/20260301_140300_00349_N_A.MP4", "Vantrue", "front", "normal"),
        ("Event/20260301_140300_00349_E_B.MP4", "Vantrue", "cabin", "event"),
        ("20260301_140300_00349_P_C.MP4", "Vantrue", "rear", "parking"),
        ("cont_rec/REC_20260301_140300_F.MP4", "Thinkware", "front", "normal"),
        ("evt_rec/EVT_2026_03_01_14_03_00_R.MP4", "Thinkware", "rear", "event"),
        ("motion_timelapse_rec/MOT_20260301_140300_F.MP4", "Thinkware", "front", "parking"),
        ("manual_rec/MAN_20260301_140300_F.MP4", "Thinkware", "front", "manual"),
        ("Record/20260301_140300_NF.mp4", "BlackVue", "front", "normal"),
        ("Record/20260301_140300_II.mp4", "BlackVue", "cabin", "event"),
        ("Record/20260301_140300_MR.mp4", "BlackVue", "rear", "manual"),
        ("Normal/Back/NO20260301-140300-000001B.MP4", "70mai", "rear", "normal"),
        ("Lapse/Front/LA20260301-140300-000001F.MP4", "70mai", "front", "parking"),
        ("PROTECTED/260301_140300_017_RH.MP4", "Nextbase", "rear", "event"),
        ("RecentClips/2026-03-01_14-03-00-left_repeater.mp4", "Tesla", "left_repeater", "normal"),
        ("SavedClips/2026-03-01_14-09-00/2026-03-01_14-03-00-back.mp4", "Tesla", "rear", "manual"),
        ("/home/events/trips/2026/2026_0301_140300_000538F.MP4", "Viofo", "front", "normal"),
        ("Event/VID_20260301_140300.mp4", "", None, None),
    ],
)
def test_a_name_gives_its_camera_kind_and_time(path, make, camera, kind):
    assert read_name(path)[:4] == (make, camera, kind, AT)


@pytest.mark.parametrize(
    "path", ["a.mp4", "2026_1301_140300_000538F.MP4", "19700101_000012_NF.mp4"]
)
def test_a_name_with_no_real_time_gives_none(path):
    assert read_name(path).time is None


def test_a_pattern_is_text_around_its_fields():
    pattern = layout_of("{kind}/[a].*_{time:%d%m%y-%H%M%S}_{camera}.MP4")
    assert read_name("/card/trips/[a].7_010326-140300_F.mp4", pattern)[1:4] == (
        "front",
        "trips",
        AT,
    )
    assert read_name("trips/a.7_010326-140300_F.mp4", pattern).camera is None


@pytest.mark.parametrize(
    "text", ["", "a.mp4", "{time}", "{time:%Y%m%d}", "{camera", "{kind}{kind}", "{0}"]
)
def test_a_pattern_that_cannot_be_used_is_refused(text):
    with pytest.raises(FraglineError, match="The pattern"):
        layout_of(text)


def test_sidecars_go_by_name_in_any_case():
    names = [
        "A.GPX",
        "a.mp4.srt",
        "ab.gpx",
        "._a.gpx",
        "a.thm",
        "20260301_140300_N.3gf",
        "EVENT.JSON",
    ]
    assert Sidecars(names).of("a.MP4") == ["A.GPX", "a.mp4.srt", "EVENT.JSON"]
    assert Sidecars(names[:-1]).of("20260301_140300_NR.mp4") == ["20260301_140300_N.3gf"]
