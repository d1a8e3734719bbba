"""MP4s with the edit lists that trimming tools write."""

import struct


def with_edits(data, *spans_ms):
    """Each track shows only these spans, and nothing for a span that starts at None.

    No sample offset is corrected, so the `moov` must come last or the file be fragmented.
    """
    at = data.rindex(b"moov") - 4
    end = at + int.from_bytes(data[at : at + 4])

    def rebuilt(content, timescale=None):
        found = b""
        while content:
            size, kind = struct.unpack_from(">I4s", content)
            payload, content = content[8:size], content[size:]
            if kind == b"trak":
                timescale = int.from_bytes(payload[payload.index(b"mdhd") + 16 :][:4])
            if kind in (b"moov", b"trak", b"edts"):
                payload = rebuilt(payload, timescale)
            if kind == b"elst":
                lead = int.from_bytes(payload[12:16])
                rows = [
                    (end, -1) if start is None else (end - start, lead + start * timescale // 1000)
                    for start, end in spans_ms
                ]
                payload = len(rows).to_bytes(8) + b"".join(
                    struct.pack(">IIi", length, time % 2**32, 1 << 16) for length, time in rows
                )
            found += struct.pack(">I4s", 8 + len(payload), kind) + payload
        return found

    return data[:at] + rebuilt(data[at:end]) + data[end:]
