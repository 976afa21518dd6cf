"""Chat messages as users write them, brought to one spelling."""

from typing import Any

from effortlab_harness.errors import InputError

Message = dict[str, Any]

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_TEXT_PARTS = ("text", "input_text", "output_text")


def user_message(prompt: Any) -> Message:
    if not isinstance(prompt, str):
        kind = "missing" if prompt is None else f"{type(prompt).__name__}, not text"
        raise InputError(f"the prompt is {kind}. Write one, or remove the row.")
    if not prompt or prompt.isspace():
        raise InputError("the prompt is empty. Write one, or remove the row.")
    return {"role": "user", "content": prompt}


def read_messages(written: Any) -> list[Message]:
    if not isinstance(written, list):
        raise InputError('messages must be a list, such as [{"role": "user", "content": "Hi"}].')
    messages = [_message(message, number) for number, message in enumerate(written, 1)]
    if not any(message["role"] == "user" and message["content"] for message in messages):
        raise InputError("no message from the user has any content. Add one.")
    return messages


def _message(written: Any, number: int) -> Message:
    if not isinstance(written, dict):
        raise InputError(f"message {number} must be an object with a role and content.")
    role = _ROLES.get(str(written.get("role")).lower())
    if role is None:
        raise InputError(
            f"message {number} has the role {str(written.get('role'))[:40]!r}. "
            "Use system, developer, user or assistant."
        )
    content = written.get("content")
    if isinstance(content, list):
        content = "\n".join(_text_of(part, number) for part in content)
    elif not isinstance(content, str):
        raise InputError(f"the content of message {number} must be text, or a list of text parts.")
    message = {"role": role, "content": content}
    if isinstance(written.get("name"), str):
        message["name"] = written["name"]
    return message


def _text_of(part: Any, number: int) -> str:
    is_text = isinstance(part, dict) and part.get("type") in _TEXT_PARTS
    if is_text and isinstance(text := part.get("text"), str):
        return text
    raise InputError(f"message {number} has a part that is not text. Only text can be sent.")
