"""hls.js in Chromium, on a page from another origin that holds only a media token."""

import io
from pathlib import Path

import av
import pytest

from api.server.settings import load_settings
from tests.features.playback.support import HLS, link
from tests.support.browser import chromium
from tests.support.judge import ffmpeg
from tests.support.media import clip, need, split

pytestmark = pytest.mark.heavy

HLS_JS = Path(__file__).parents[2] / "clients/node_modules/hls.js/dist/hls.min.js"

# `seen` gets each shown frame's time, and its number as the place of its bar tells it.
START = """url => {
  window.player?.destroy();
  document.body.innerHTML = "<video muted></video>";
  Object.assign(window, {video: document.querySelector("video"), seen: [], errors: []});
  const canvas = new OffscreenCanvas(40, 1).getContext("2d", {willReadFrequently: true});
  video.requestVideoFrameCallback(function look() {
    const frame = new VideoFrame(video);
    canvas.drawImage(frame, 0, 4, 160, 8, 0, 0, 40, 1);
    const reds = canvas.getImageData(0, 0, 40, 1).data.filter((_, n) => n % 4 === 0);
    seen.push([frame.timestamp / 1e6, reds.indexOf(Math.max(...reds))]);
    frame.close();
    video.requestVideoFrameCallback(look);
  });
  window.player = new Hls({startPosition: 0});
  // It goes on after a gap, and after the stalls of a busy machine.
  player.on(Hls.Events.ERROR, (_, error) => {
    const passes = /^(fragGap|buffer(Stalled|Nudge|SeekOver))/.test(error.details);
    if (error.fatal || !passes) errors.push(error.details);
  });
  player.loadSource(url);
  player.attachMedia(video);
  video.playbackRate = video.defaultPlaybackRate = 4;
  video.play();
}"""


@pytest.fixture
def settings(environment, monkeypatch):
    monkeypatch.setenv("FRAGLINE_ALLOWED_ORIGINS", "*")
    return load_settings()


class FrameConsumer:
    def __init__(self, api, page):
        self.api, self.page = api, page

    async def open(self, file_id):
        await self.page.evaluate(START, await link(self.api, file_id, HLS))

    async def reaches(self, condition):
        await self.page.wait_for_function(f"errors.length || ({condition})", polling=100)
        assert await self.page.evaluate("errors") == []

    async def finishes(self, data):
        """Whatever frames it had the time to show, each was shown at its own time."""
        with av.open(io.BytesIO(data)) as container:
            has_sound = bool(container.streams.audio)
            times_s = [frame.time for frame in container.decode(video=0)]
        await self.reaches("video.ended")
        facts = "[seen, video.currentTime, video.webkitAudioDecodedByteCount > 0]"
        seen, end_s, heard = await self.page.evaluate(facts)
        assert (end_s, heard) == (pytest.approx(len(times_s) / 10, abs=0.3), has_sound)
        assert len(seen) > 5
        # The player counts from the first sample that is decoded, which B-frames put before zero.
        late_s = seen[0][0] - times_s[seen[0][1]]
        assert abs(late_s) < 0.25
        for time_s, number in seen:
            assert min(abs(time_s - late_s - each) for each in times_s[number::40]) < 0.002


@pytest.fixture
async def viewer(api):
    need(HLS_JS.exists(), "npm install in tests/clients")
    async with chromium() as browser:
        page = await browser.new_page()
        await page.goto(api.url.replace("127.0.0.1", "localhost") + "/healthz")
        await page.add_script_tag(path=HLS_JS)
        yield FrameConsumer(api, page)


async def test_a_stored_file_plays_to_its_end(api, viewer, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(audio=False))
    flags = ("-c:v", "copy", "-movflags", "frag_keyframe+delay_moov+default_base_moof", "-f", "mp4")
    tracks = ("-i", tmp_path / "a.mp4", "-itsoffset", 3, "-f", "lavfi", "-i", "sine=d=3")
    late_sound = ffmpeg(*tracks, *flags, "-")
    reordered = clip(audio=False, x264="bframes=3:b-adapt=0")
    for data in (late_sound, reordered):
        await viewer.open(await api.upload(data))
        await viewer.finishes(data)

    # A camera that is joined between keyframes, and later loses 20 s.
    init, fragments = split(clip(30, gop=20, chunk_ms=1000))
    await viewer.open(await api.upload(init + b"".join(fragments[1:4] + fragments[24:])))
    await viewer.reaches("video.ended")
    seen, end_s = await viewer.page.evaluate("[seen, video.currentTime]")
    assert end_s == pytest.approx(29, abs=0.3)
    assert seen[0][1] == 20
    assert seen[-1][0] > 23


async def test_a_file_plays_while_it_is_receiving(api, viewer):
    init, fragments = split(clip(12))
    file_id = await api.new_file(init)
    await api.put_fragments(file_id, fragments[:5])
    await viewer.open(file_id)
    await viewer.reaches("video.currentTime > 3")
    await api.put_fragments(file_id, fragments[5:9], 5)
    await viewer.reaches("video.currentTime > 7")
    assert (await api.file(file_id))["status"] == "receiving"
    await api.put_fragments(file_id, fragments[9:], 9)
    await api.seal(file_id, len(fragments))
    await viewer.finishes(clip(12))
