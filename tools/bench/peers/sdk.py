"""The openai SDK on its aiohttp transport, with a JSONL log to resume from."""

import asyncio
from pathlib import Path

import orjson
import uvloop
from common import IN_FLIGHT, RESPONSE_FORMAT, STREAM, STREAM_FIELDS, URL, rows
from openai import AsyncOpenAI, DefaultAioHttpClient


async def work(client, todo, log):
    for row in todo:
        reply = await client.chat.completions.create(
            model="mock",
            messages=[{"role": "user", "content": row["prompt"]}],
            reasoning_effort="low",
            response_format=RESPONSE_FORMAT,
            **STREAM_FIELDS,
        )
        if STREAM:
            text = "".join([c.delta.content or "" async for chunk in reply for c in chunk.choices])
        else:
            text = reply.choices[0].message.content
        orjson.loads(text)
        log.write(orjson.dumps({"id": row["id"], "text": text}) + b"\n")


async def main():
    with Path("log.jsonl").open("ab+", buffering=0) as log, Path("log.jsonl").open("rb") as old:
        done = {orjson.loads(line)["id"] for line in old}
        todo = (row for row in rows() if row["id"] not in done)
        transport = DefaultAioHttpClient()
        async with AsyncOpenAI(base_url=URL, api_key="none", http_client=transport) as client:
            await asyncio.gather(*(work(client, todo, log) for _ in range(IN_FLIGHT)))


uvloop.run(main())
