import asyncio
import time

from effortlab_harness.transport.deadlines import Deadlines


def test_each_call_that_is_still_out_expires_once_and_never_early():
    async def main():
        deadlines, now, expired = Deadlines(0.2), time.monotonic(), []
        # The third started first, and was slow to connect.
        starts = {"a": now, "ended": now - 0.05, "c": now - 0.1, "d": now + 0.1}
        calls = {name: lambda n=name: expired.append((n, time.monotonic())) for name in starts}
        for name, started in starts.items():
            deadlines.add(calls[name], started)
        deadlines.remove(calls["ended"])
        async with asyncio.timeout(20):
            while len(expired) < 3:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        return starts, expired

    starts, expired = asyncio.run(main())
    assert sorted(name for name, _ in expired) == ["a", "c", "d"]
    assert all(at >= starts[name] + 0.2 for name, at in expired)
