"""`effortlab show`: one request with its attempts."""

from typing import Annotated, Any

import typer

from effortlab.commands.options import DEFAULT_STORE, JsonOption, RehearseOption, StoreOption


def show(
    key: Annotated[str, typer.Argument(help="A request's key, the start of one, or a task's id.")],
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
    rehearse: RehearseOption = False,
) -> None:
    """Print one request, with its attempts and repairs."""
    import json

    from effortlab.output.terminal import escape_controls
    from effortlab.stores import store_at
    from effortlab_harness.store import history_of

    history = history_of(store_at(store, rehearse), key)
    if as_json:
        print(json.dumps(history, indent=2, default=str))
    else:
        print(escape_controls("\n".join(_lines(history))))


def _lines(history: dict[str, Any]) -> list[str]:
    lines = [f"key {history['key']}"]
    for task in history["tasks"]:
        lines.append(
            "run {run}, id {id}, {model} at effort {effort}, generation {generation}: "
            "{state}".format(**task)
            + (f" ({task['reason']})" if task["reason"] else "")
        )
        lines += [f"  repair {r['rule']}: {r['detail']}".rstrip(": ") for r in task["repairs"]]
        if task["repaired_text"]:
            lines += _block("repaired answer", task["repaired_text"])
    if history["messages"] is None:
        lines += ["", "It has not been sent yet. `effortlab plan` can print it."]
    for message in history["messages"] or ():
        lines += _block(message["role"], str(message["content"]))
    accepted = {t["attempt"] for t in history["tasks"] if t["state"] in ("valid", "repaired")}
    for number, attempt in enumerate(history["attempts"], 1):
        lines += ["", f"attempt {number}: {attempt['outcome']}"]
        lines[-1] += ", accepted" if attempt["attempt"] in accepted else ""
        lines += [
            "  " + form.format(attempt[name])
            for name, form in _DETAILS.items()
            if attempt[name] is not None
        ]
        shown = ("reasoning", "text") if attempt["text"] else ("body",)
        for name in shown:
            lines += _block(name, attempt[name]) if attempt[name] else []
    return lines


_DETAILS = {
    "received_at": "received   {:%Y-%m-%d %H:%M:%S} UTC",
    "run": "bought by  {}",
    "batch": "batch      {}",
    "status": "status     {}",
    "reason": "reason     {}",
    "served_model": "served by  {}",
    "request_id": "request id {}",
    "seconds": "took       {:.2f} s",
    "input_tokens": "tokens in  {:,}",
    "output_tokens": "tokens out {:,}",
    "reasoning_tokens": "reasoning  {:,}",
    "cost_usd": "cost       ${:.6f}",
}


def _block(title: str, text: str) -> list[str]:
    """Set a text off with a margin, which keeps a reply from passing for our own output."""
    return ["", f"{title}:", *(f"  | {line}" for line in text.replace("\r\n", "\n").split("\n"))]
