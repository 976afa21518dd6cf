"""lm-deluge with its SQLite cache, which we switch to WAL: as shipped it syncs every row."""

import os

import orjson
import uvloop
from common import IN_FLIGHT, SCHEMA, STREAM, URL, rows
from lm_deluge import LLMClient
from lm_deluge.cache import SqliteCache
from lm_deluge.models import register_model


async def ignore(event):
    pass


async def main():
    os.environ["MOCK_KEY"] = "none"
    register_model(
        "mock",
        "mock",
        URL,
        "MOCK_KEY",
        supports_json=True,
        reasoning_model=True,
        provider="openai" if STREAM else "",
    )
    cache = SqliteCache("cache.sqlite")
    cache.conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    client = LLMClient(
        "mock",
        max_requests_per_minute=10**9,
        max_tokens_per_minute=10**12,
        max_concurrent_requests=IN_FLIGHT,
        reasoning_effort="low",
        cache=cache,
        progress="manual",
    )
    prompts = [row["prompt"] for row in rows()]
    if STREAM:  # It streams only in its agent loop, and only from what it takes for OpenAI.
        loops = await client.process_agent_loops_async(
            prompts,
            show_progress=False,
            max_concurrent_agents=IN_FLIGHT,
            on_text_delta=ignore,
            output_schema=SCHEMA,
        )
        replies = [reply for _, reply in loops]
    else:
        replies = await client.process_prompts_async(
            prompts, show_progress=False, output_schema=SCHEMA
        )
    for reply in replies:
        orjson.loads(reply.completion)


uvloop.run(main())
