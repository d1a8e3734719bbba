"""A media file can never make the decoder open another file or a URL."""

import ast
import io
import os
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

import av
import pytest

import stepruntime
from fragline import MediaError, containers
from fragline.upload.recording import open_recording
from stepruntime.convert.remux import demux, remux
from stepruntime.decode.decoders import open_decoder
from stepruntime.errors import StepError
from tests.support.boxes import box
from tests.support.media import clip
from tests.system.fuzz.recordings import with_boxes

pytestmark = pytest.mark.embedded_only

HLS = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
DASH = (
    '<?xml version="1.0"?><MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="static" '
    'profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period><AdaptationSet '
    'mimeType="video/mp4"><Representation id="1"><BaseURL>{}</BaseURL></Representation>'
    "</AdaptationSet></Period></MPD>"
)
SDP = "v=0\no=- 0 0 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\nm=video {} RTP/AVP 32\n"
FOLLOWS_REFERENCES = {"enable_drefs": "1", "use_absolute_path": "1"}


class Canaries:
    """A file and a listener. Whoever opens one waits for its end, by when that has been noted."""

    def __init__(self, folder):
        self.path, self.is_opened, self._is_over = folder / "canary.ts", False, False
        os.mkfifo(self.path)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/canary.ts"
        waits = (lambda: self.path.open("wb"), lambda: self._server.accept()[0])
        self._threads = [threading.Thread(target=self._watch, args=[w], daemon=True) for w in waits]
        for thread in self._threads:
            thread.start()

    def _watch(self, wait):
        is_over = False
        while not is_over:
            with wait():
                self.is_opened, is_over = True, self._is_over

    def close(self):
        self._is_over = True
        reading = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        with self._server, socket.create_connection(self._server.getsockname()):
            for thread in self._threads:
                thread.join()
        os.close(reading)


@pytest.fixture
def canaries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    made = Canaries(tmp_path)
    yield made
    made.close()


def referring_to(reference):
    """An MP4 whose samples are said to lie elsewhere."""
    dinf = box(b"dref", struct.pack(">4xI", 1), reference)
    return with_boxes(clip(1, audio=False, movflags=None), dinf=dinf)


def alias(path):
    name = os.fsencode(path) + bytes(len(os.fsencode(path)) % 2)
    return box(b"alis", bytes(154), struct.pack(">HH", 2, len(name)), name, b"\xff\xff\0\0")


def reference_movie(url):
    rdrf = box(b"rdrf", struct.pack(">4x4sI", b"url ", len(url) + 1), url.encode(), b"\0")
    return box(b"moov", box(b"rmra", box(b"rmda", rdrf)))


def linked_matroska(name):
    def element(id_in_hex, payload):
        return bytes.fromhex(id_in_hex) + (0x4000 | len(payload)).to_bytes(2) + payload

    links = element("3c83ab", name.encode()) + element("3e83bb", name.encode())
    head = element("1a45dfa3", element("4282", b"matroska"))
    return head + element("18538067", element("1549a966", links))


BAITS = {
    "file.m3u8": lambda c: HLS.format(c.path).encode(),
    "url.m3u8": lambda c: HLS.format(c.url).encode(),
    "script.ffconcat": lambda c: f"ffconcat version 1.0\nfile {c.path.name}\n".encode(),
    "alias.mov": lambda c: referring_to(alias(c.path)),
    "url.mov": lambda c: referring_to(box(b"url ", bytes(4), c.url.encode(), b"\0")),
    "reference.mov": lambda c: reference_movie(c.url),
    "url.mpd": lambda c: DASH.format(c.url).encode(),
    "session.sdp": lambda c: SDP.format(c.port).encode(),
    "linked.mkv": lambda c: linked_matroska(c.path.name),
    "canary.sub.idx": lambda _: b"# VobSub index file, v7\nid: en, index: 0\n",
    "canary%d.png": lambda _: b"\x89PNG\r\n\x1a\n",
}


def bait(name, canaries):
    for link in ("canary1.png", "canary.sub.sub"):
        with suppress(FileExistsError):
            Path(link).symlink_to(canaries.path)
    file = io.BytesIO(BAITS[name](canaries))
    file.name = name
    return file


@pytest.mark.parametrize("name", BAITS)
def test_neither_way_to_a_decoder_follows_a_reference(name, canaries):
    with suppress(StepError):
        remux(bait(name, canaries), io.BytesIO(), lambda: None)
    with suppress(MediaError), open_recording(bait(name, canaries)) as recording:
        for track in recording.init.movie.tracks.values() if recording.init else ():
            open_decoder(track, 1)
    assert not canaries.is_opened


@pytest.mark.parametrize("name", ["file.m3u8", "url.m3u8", "script.ffconcat", "alias.mov"])
def test_ffmpeg_follows_these_unless_it_is_left_no_protocol(name, canaries, monkeypatch):
    def open_in_any_format():
        with suppress(av.FFmpegError):
            file = bait(name, canaries)
            containers.open_container(file, "hls,concat,mov,mpegts", FOLLOWS_REFERENCES).close()

    open_in_any_format()
    assert not canaries.is_opened
    monkeypatch.setattr(containers, "_NO_PROTOCOL", {})
    open_in_any_format()
    assert canaries.is_opened


def test_the_list_of_formats_would_do_alone(canaries, monkeypatch):
    def opens_the_canary():
        with pytest.raises(StepError):
            remux(bait("script.ffconcat", canaries), io.BytesIO(), lambda: None)
        return canaries.is_opened

    monkeypatch.setattr(containers, "_NO_PROTOCOL", {})
    assert not opens_the_canary()
    monkeypatch.setattr(demux, "_FORMATS", demux._FORMATS + ",concat")
    assert opens_the_canary()


def test_ffmpeg_is_given_media_to_read_in_one_place():
    root = Path(stepruntime.__file__).parents[1]
    packages = ("api", "fragline", "ingest", "scheduler", "stepruntime", "store", "windower")
    sources = {p: p.read_text() for name in packages for p in (root / name).rglob("*.py")}
    readers = {
        path
        for path, source in sources.items()
        if "import av" in source or "from av" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("av.open", "av.container.open")
        if [ast.unparse(mode) for mode in node.args[1:2]] != ["'w'"]
    }
    assert readers == {Path(containers.__file__)}
