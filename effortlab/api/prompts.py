"""Rows in, answers out: at once, awaited, or as a stream."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, Unpack

from effortlab.api.background import awaited, blocking
from effortlab.api.frames import ModelLike, like
from effortlab.api.gathering import ask
from effortlab.api.question import PromptSettings, Question
from effortlab.api.runs import STORE, warn_of_work_left, watched
from effortlab.api.settled import SettledRows
from effortlab_harness.dispatch import Progress
from effortlab_harness.runner import Options

T = TypeVar("T")

_ROWS_AT_ONCE = 256


def run_prompts(
    prompts: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path = STORE,
    **settings: Unpack[PromptSettings],
) -> Any:
    """Ask each row of each model, and return the rows with their answers. This blocks.

    `prompts` is a pandas or polars frame, an Arrow table, a DuckDB relation, a Hugging Face
    dataset, a list of dicts or of strings, or the `Path` of a file, folder or glob. polars and
    Arrow come back as such, and the rest as pandas. `models` is a string such as
    `"openai/gpt-5.6-luna"`, a dict with the keys of `[[models]]`, or a list of them.

    `template` is Jinja text; without it the rows need a `prompt` or `messages` column. `schema` is
    a JSON Schema or a pydantic model, and `examples` a table. `system`, `attachments`,
    `attachment_folders`, `id_column`, `encoding`, `generations`, `feedback`, `reasks` and
    `budget_usd` are as in a manifest. `name` names the run that `budget_usd` caps, and by default
    is a hash of the job. The keywords of `run` apply too.

    `tools` lists function tools, as dicts or pydantic models, and `tool_choice` is as in a
    manifest. The column `tool_calls` then holds the calls as JSON text.

    `cascade` is a dict with the keys of `[cascade]`. Each row then has one final answer, and the
    arm that it was `answered_by`.

    If work is left, as after a bad API key, it warns with `UnfinishedWarning`, and those rows have
    the `state` "pending".
    """
    with watched(settings) as options:
        work = partial(_answer, prompts, models, store, settings, options)
        table, progress = blocking(work, options)
    warn_of_work_left(progress, options)
    return table


async def run_prompts_async(
    prompts: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path = STORE,
    **settings: Unpack[PromptSettings],
) -> Any:
    """Await `run_prompts`, with the same arguments, leaving the event loop free.

    Cancelling it stops the buying, and the replies in flight are still stored.
    """
    with watched(settings) as options:
        work = partial(_answer, prompts, models, store, settings, options)
        table, progress = await awaited(work, options)
    warn_of_work_left(progress, options)
    return table


async def stream_answers(
    prompts: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path = STORE,
    **settings: Unpack[PromptSettings],
) -> AsyncGenerator[dict[str, Any]]:
    """Yield each row of `run_prompts`'s table as a dict once it is settled, cached ones first.

    It takes the same arguments. Rows that stay pending are not yielded, and are warned of. Leaving
    the loop stops the buying, and the replies in flight are still stored.
    """

    progress: Progress | None = None

    def batches(options: Options) -> Generator[list[dict[str, Any]]]:
        nonlocal progress
        project = Question.of(prompts, models, store, settings).project()
        rows = SettledRows(project, options, early=True)
        with closing(rows.parts()) as parts:
            for _, part in parts:
                for batch in part.to_batches(_ROWS_AT_ONCE):
                    yield [row for row in batch.to_pylist() if row["state"] != "pending"]
        progress = rows.run.result()

    def step(advance: Callable[[], T]) -> T:
        # A step whose wait was cancelled may still be under way.
        with stepping:
            return advance()

    stepping = threading.Lock()
    with watched(settings) as options:
        found = batches(options)
        try:
            while (
                batch := await awaited(partial(step, lambda: next(found, None)), options)
            ) is not None:
                for row in batch:
                    yield row
        finally:
            options.stop.set()
            await awaited(partial(step, found.close), options)
    warn_of_work_left(progress, options)


def _answer(
    prompts: Any,
    models: ModelLike | Sequence[ModelLike],
    store: str | Path,
    settings: PromptSettings,
    options: Options,
) -> tuple[Any, Progress | None]:
    """Get a call's table, and its run's progress if some of its own rows are pending."""
    question = Question.of(prompts, models, store, settings)
    answers, progress = ask(question, options)
    is_pending = "pending" in answers["state"].unique().to_pylist()
    return like(question.given, answers), progress if is_pending else None
