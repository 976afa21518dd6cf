"""Chat messages as users and providers write them, brought to one spelling."""

from collections.abc import Mapping
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments, from_base64
from effortlab_harness.job import Attachment
from effortlab_harness.studies.prompts.history import has_calls, in_one_spelling

Message = dict[str, Any]

MAX_PROMPT_BYTES = 16_000_000
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", None)
_DETAILS = ("low", "high", "original")
# Where OpenAI's two APIs, Anthropic, Gemini and Hugging Face put a file within a part.
_HOLDERS = ("image_url", "file", "source", "inlineData", "inline_data", "image")


class _Marked(dict[str, Any]):
    """A message with the user's own cache markers, which stay out of its JSON and so of the key."""

    def __init__(self, message: Message, marks: list[tuple[int, dict[str, Any]]]) -> None:
        super().__init__(message)
        self.marks = marks


def cache_marks(messages: list[Message]) -> tuple[tuple[int, int, dict[str, Any]], ...]:
    if _Marked not in map(type, messages):
        return ()
    marked = ((at, m) for at, m in enumerate(messages) if isinstance(m, _Marked))
    return tuple((at, *mark) for at, message in marked for mark in message.marks)


def user_message(prompt: Any) -> Message:
    if not isinstance(prompt, str):
        kind = "missing" if prompt is None else f"{type(prompt).__name__}, not text"
        raise InputError(f"the prompt is {kind}. Write one, or remove the row.")
    if not prompt or prompt.isspace():
        raise InputError("the prompt is empty. Write one, or remove the row.")
    # A character takes at most four bytes, so most prompts need no encoding to be measured.
    if 4 * len(prompt) > MAX_PROMPT_BYTES and len(prompt.encode()) > MAX_PROMPT_BYTES:
        raise InputError(f"a prompt may hold at most {MAX_PROMPT_BYTES:,} bytes.")
    return {"role": "user", "content": prompt}


def read_messages(written: Any, files: Attachments) -> list[Message]:
    if not isinstance(written, list):
        raise InputError('messages must be a list, such as [{"role": "user", "content": "Hi"}].')
    if has_calls(written):
        written = in_one_spelling(written)
    messages = [_message(message, number, files) for number, message in enumerate(written, 1)]
    if not any(message["role"] == "user" and message["content"] for message in messages):
        raise InputError("no message from the user has any content. Add one.")
    return messages


def text_of(message: Mapping[str, Any]) -> str:
    content = message["content"]
    if isinstance(content, str):
        return content
    return "\n".join(part for part in content if isinstance(part, str))


def _message(written: Any, number: int, files: Attachments) -> Message:
    if not isinstance(written, dict):
        raise InputError(f"message {number} must be an object with a role and content.")
    if written.get("tool_calls") or written.get("role") == "tool":
        return written
    speaker = str(written["role"] if "role" in written else written.get("from"))
    if (role := _ROLES.get(speaker.lower())) is None:
        raise InputError(
            f"message {number} has the role {speaker[:40]!r}. "
            "Use system, developer, user, assistant or tool."
        )
    content = written["content"] if "content" in written else written.get("value")
    marks = []
    if isinstance(parts := content, list):
        content, end = [_part(part, number, files) for part in parts], -len("\n")
        for part, read in zip(parts, content, strict=True):
            end += len(read) + len("\n") if isinstance(read, str) else 0
            if part.get("cache_control") or part.get("prompt_cache_breakpoint"):
                own = part.get("cache_control")
                marks.append((end, own if isinstance(own, dict) else {}))
        if all(isinstance(part, str) for part in content):
            content = "\n".join(content)
        elif role != "user":
            raise InputError(f"message {number} holds a file, which only a user's message may.")
    elif not isinstance(content, str):
        raise InputError(f"the content of message {number} must be text, or a list of parts.")
    message = {"role": role, "content": content}
    if isinstance(written.get("name"), str):
        message["name"] = written["name"]
    return _Marked(message, marks) if marks else message


def _part(part: Any, number: int, files: Attachments) -> str | Attachment:
    if isinstance(part, dict):
        if part.get("type") in _TEXT_PARTS and isinstance(text := part.get("text"), str):
            return text
        held = next((part[name] for name in _HOLDERS if part.get(name)), part)
        held = held if isinstance(held, dict) else {"url": held}
        detail = held.get("detail") or part.get("detail")
        if held.get("data"):
            return files.load(from_base64(held["data"]))
        if file := next(
            (held[k] for k in ("file_data", "bytes", "path", "url") if held.get(k)), None
        ):
            return files.load(file, detail if detail in _DETAILS else None)
    raise InputError(
        f"message {number} has a part that is not text, an image or a PDF. Give a file by its "
        'path or its data, as in {"type": "image", "path": "scan.png"}.'
    )
