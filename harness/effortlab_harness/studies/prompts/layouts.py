"""From a row to its messages: by a template, or by the columns of a common layout."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.inputs.tables import plain
from effortlab_harness.job import Attachment
from effortlab_harness.studies.prompts.messages import Message, read_messages, user_message

if TYPE_CHECKING:
    from effortlab_harness.inputs.templates import Template

Cells = dict[str, Any]


@lru_cache(maxsize=64)
def spellings(columns: tuple[str, ...]) -> dict[str, str]:
    """Each column under its own name and, where no other shares it, as `review_text`."""
    names = [plain(column) for column in columns]
    shared = Counter(names)
    unique = {name: c for name, c in zip(names, columns, strict=True) if shared[name] == 1}
    return unique | {column: column for column in columns}


def find(row: Cells, name: str) -> str | None:
    return name if name in row else spellings(tuple(row)).get(plain(name))


def require(row: Cells, name: str) -> str:
    if (column := find(row, name)) is None:
        raise InputError(f"it has no {name!r}, only {_listed(row)}.")
    return column


def _listed(row: Cells) -> str:
    return ", ".join(repr(column[:40]) for column in list(row)[:30]) or "nothing"


def render(template: "Template", row: Cells) -> str:
    return template.render({"row": row, **_by_spelling(row)})


def _by_spelling(row: Cells) -> Cells:
    names = spellings(tuple(row))
    return row if len(names) == len(row) else {name: row[column] for name, column in names.items()}


def messages_in(row: Cells, files: Attachments, system_prompt: bool, bare: bool) -> list[Message]:
    """Read a row's messages from its columns. `bare` lets it ask with its attachments alone."""
    cell = _by_spelling(row)
    prompt, written = cell.get("prompt"), cell.get("messages")
    if prompt and written:
        raise InputError('it has both "prompt" and "messages". Keep one.')
    if written or ("messages" in cell and "prompt" not in cell):
        messages = read_messages(_from_cell(written), files)
    elif isinstance(prompt, list) and prompt and isinstance(prompt[0], dict):
        messages = read_messages(prompt, files)
    elif "conversations" in cell and "prompt" not in cell:
        messages = read_messages(_from_cell(cell["conversations"]), files)
        # ShareGPT ends on the answer that was given.
        while messages[-1]["role"] != "user":
            messages.pop()
    elif "instruction" in cell and "prompt" not in cell:
        messages = [user_message(cell["instruction"])]
        if (more := cell.get("input")) not in (None, ""):
            messages[0]["content"] += f"\n\n{more}"
    elif bare and not prompt:
        messages = [{"role": "user", "content": ""}]
    elif "prompt" in cell:
        messages = [user_message(prompt)]
    else:
        raise InputError(
            f'it has no "prompt" or "messages", only {_listed(row)}. '
            "Rename one, or set prompts.template."
        )
    if system := cell.get("system") or (system_prompt and cell.get("system_prompt")):
        if not isinstance(system, str) or messages[0]["role"] == "system":
            raise InputError('"system" must be text, and the only system message.')
        messages.insert(0, {"role": "system", "content": system})
    return messages


def attach(messages: list[Message], attachments: Sequence[Attachment]) -> None:
    """Put them before the text of the user's last message, where providers advise."""
    last = next(message for message in reversed(messages) if message["role"] == "user")
    parts = last["content"] if isinstance(last["content"], list) else [last["content"]]
    last["content"] = [*attachments, *filter(None, parts)]


def _from_cell(messages: Any) -> Any:
    """Parse messages that are JSON text, as in a spreadsheet or a DuckDB `JSON[]`."""
    try:
        if isinstance(messages, list):
            is_json = (isinstance(each, str) and each.startswith("{") for each in messages)
            return [orjson.loads(m) if j else m for m, j in zip(messages, is_json, strict=True)]
        return orjson.loads(messages) if isinstance(messages, str) else messages
    except orjson.JSONDecodeError as error:
        raise InputError(f'"messages" is not JSON: {error.msg}.') from None


def as_recorded(cell: Any) -> Any:
    """Shorten a cell for `results.input`. Embedded files are stored once, elsewhere."""
    if type(cell) is str:
        is_file = cell.startswith(("data:image/", "data:application/pdf"))
        return f"<{len(cell):,} characters of data>" if is_file else cell
    if isinstance(cell, dict):
        is_file = "data" in cell and not cell.keys().isdisjoint(
            ("media_type", "mimeType", "mime_type")
        )
        return {k: "<data>" if is_file and k == "data" else as_recorded(v) for k, v in cell.items()}
    if isinstance(cell, list):
        return [as_recorded(item) for item in cell]
    return f"<{len(cell):,} bytes>" if isinstance(cell, bytes) else cell
