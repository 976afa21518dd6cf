"""flexllm with its persistent LMDB cache."""

import asyncio
import datetime
import os
from pathlib import Path

import orjson
import uvloop
from common import IN_FLIGHT, RESPONSE_FORMAT, STREAM, URL, rows


async def stream(client, todo):
    """Only its single calls stream."""
    for one in todo:
        async for event in client.chat_stream(
            one, reasoning_effort="low", response_format=RESPONSE_FORMAT
        ):
            if event["type"] == "result":
                orjson.loads(event["result"].content)


async def main():
    # It downloads prices in a thread unless its file of them is dated today.
    os.environ["HOME"] = str(Path.cwd())
    prices = Path(".flexllm/pricing_data.json")
    prices.parent.mkdir(exist_ok=True)
    prices.write_bytes(orjson.dumps({"_meta": {"updated_at": datetime.date.today()}}))
    from flexllm import OpenAIClient, ResponseCacheConfig

    client = OpenAIClient(
        base_url=URL,
        api_key="none",
        model="mock",
        concurrency_limit=IN_FLIGHT,
        max_qps=None,
        cache=ResponseCacheConfig.persistent("cache"),
    )
    messages = [[{"role": "user", "content": row["prompt"]}] for row in rows()]
    async with client:
        if STREAM:
            todo = iter(messages)
            await asyncio.gather(*(stream(client, todo) for _ in range(IN_FLIGHT)))
            return
        async for _, reply in client.chat_batch_iter(
            messages, show_progress=False, reasoning_effort="low", response_format=RESPONSE_FORMAT
        ):
            orjson.loads(reply.content)


uvloop.run(main())
