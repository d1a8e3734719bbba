"""A file's playlists, read as a viewer reads them."""

import re
import struct
from urllib.parse import urljoin

from tests.support.media import top_boxes

HLS, DASH = "hls/master.m3u8", "dash/manifest.mpd"
LEAD_S = 10


async def link(api, file_id, path):
    """All that a viewer is given."""
    url = f"{api.url}/api/v1/files/{file_id}/{path}"
    return f"{url}?media_token={(await api.post('/url-token', {'url': url})).ok()['token']}"


async def text_at(api, url):
    return (await api.using(None).download(url)).decode()


def urls_in(playlist, base):
    found = re.findall(r'URI="(.+?)"|^([^#].*)', playlist, re.MULTILINE)
    return [urljoin(base, quoted or plain) for quoted, plain in found]


def durations_s(playlist):
    return [float(each) for each in re.findall(r"#EXTINF:(.+),", playlist)]


def samples_in(segment):
    """Each one's presentation time in ticks, and whether it is a keyframe."""
    for moof in (box for kind, box in top_boxes(segment) if kind == b"moof"):
        (decode_time,) = struct.unpack_from(">Q", moof, moof.index(b"tfdt") + 8)
        for duration, _, flags, offset in struct.iter_unpack(
            ">4I", moof[moof.index(b"trun") + 16 :]
        ):
            yield decode_time + offset, not flags & 0x10000
            decode_time += duration
