"""A sender must bring 1 KiB in each 120 s. The clock is fake, so those are the real figures."""

from contextlib import closing, nullcontext
from unittest.mock import Mock

import pytest
from aiohttp import StreamReader
from aiohttp.test_utils import make_mocked_request

from api.http.body import chunks_of
from fragline.errors import Refusal
from tests.system.simulation.loop import FakeClockLoop

pytestmark = pytest.mark.embedded_only


@pytest.mark.parametrize(
    ("byte_count", "after_s", "is_refused"),
    [(1024, 119.9, False), (1023, 119.9, True), (1024, 120.1, True)],
)
def test_a_body_brings_1_kib_in_120_s(byte_count, after_s, is_refused):
    async def receive(loop):
        content = StreamReader(Mock(), 1 << 16, loop=loop)
        for number in (1, 2):
            loop.call_later(number * after_s, content.feed_data, bytes(byte_count))
        loop.call_later(2 * after_s + 1, content.feed_eof)
        request = make_mocked_request("PUT", "/", payload=content)
        return sum([len(chunk) async for chunk in chunks_of(request)])

    outcome = pytest.raises(Refusal, match="stopped arriving") if is_refused else nullcontext()
    with closing(FakeClockLoop()) as loop, outcome:
        assert loop.run_until_complete(receive(loop)) == 2 * byte_count
