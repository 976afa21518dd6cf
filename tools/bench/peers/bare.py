"""The ceiling: aiohttp alone, parsing each reply and storing nothing."""

import asyncio

import aiohttp
import orjson
import uvloop
from common import IN_FLIGHT, RESPONSE_FORMAT, STREAM, STREAM_FIELDS, URL, rows


def text_of(body):
    if not STREAM:
        return orjson.loads(body)["choices"][0]["message"]["content"]
    chunks = [orjson.loads(line[6:]) for line in body.split(b"\n\n") if line[6:7] == b"{"]
    return "".join(c["delta"].get("content", "") for chunk in chunks for c in chunk["choices"])


async def work(session, todo):
    for row in todo:
        body = {
            "model": "mock",
            "messages": [{"role": "user", "content": row["prompt"]}],
            "reasoning_effort": "low",
            "response_format": RESPONSE_FORMAT,
            **STREAM_FIELDS,
        }
        async with session.post(f"{URL}/chat/completions", data=orjson.dumps(body)) as reply:
            orjson.loads(text_of(await reply.read()))


async def main():
    todo = rows()
    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work(session, todo) for _ in range(IN_FLIGHT)))


uvloop.run(main())
