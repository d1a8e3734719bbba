"""GPX: the points of its tracks that have a time."""

import io
from datetime import UTC, datetime
from xml.etree.ElementTree import iterparse

from store.telemetry.readings import KPH_PER_M_PER_S, Readings


def read(found: Readings, data: bytes, _: int = 0) -> bool:
    found.is_free, start_ms = True, None
    # Python's parser fetches no entity, and bounds how far they may expand.
    for _event, point in iterparse(io.BytesIO(data.lstrip(b" \t\r\n"))):
        if point.tag.rpartition("}")[2] != "trkpt":
            continue
        told = {each.tag.rpartition("}")[2]: (each.text or "").strip() for each in point.iter()}
        if told.get("time") and told.get("fix") != "none":
            time = datetime.fromisoformat(told["time"].upper())
            at_ms = round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
            start_ms = at_ms if start_ms is None else start_ms
            speed_kph = float(told["speed"]) * KPH_PER_M_PER_S if told.get("speed") else None
            course_deg = float(told["course"]) if told.get("course") else None
            place = float(point.attrib["lat"]), float(point.attrib["lon"])
            found.add_fix(at_ms - start_ms, *place, speed_kph, course_deg, at_ms)
        point.clear()
    found.fault = None if found.fixes else "unknown"
    return True
