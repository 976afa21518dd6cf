"""Read function tools as users and providers write them, and check a model's calls against them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal

import orjson
from pydantic import BaseModel

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.repair import InvalidReply, load_json
from effortlab_harness.inputs.schema import ReplySchema, nests_deeper
from effortlab_harness.job import VALID, Check, Repair, ToolCall, Tools, Verdict
from effortlab_harness.source import read_text

MAX_TOOLS_BYTES = 4_000_000
_MAX_DEPTH = 128
_SCHEMA_NAMES = ("parameters", "input_schema", "inputSchema")
_GEMINI_SCHEMA_NAMES = ("parametersJsonSchema", "parameters_json_schema")
_DECLARATIONS = {"functionDeclarations", "function_declarations"}
# What MCP tells its client, and a cache marker: the model never sees these.
_UNSEEN = ("title", "annotations", "outputSchema", "icons", "execution", "_meta", "cache_control")
_KNOWN = {"type", "name", "description", "strict", *_SCHEMA_NAMES, *_GEMINI_SCHEMA_NAMES, *_UNSEEN}
_CHOICES = {"auto": "auto", "required": "required", "any": "required", "none": "none"}
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_EXAMPLE = '[{"name": "weather", "parameters": {"type": "object"}}]'


class Toolset:
    """The tools of one prompt, with a validator for each one's arguments."""

    def __init__(self, declared: Any, choice: Any = None, parallel: Any = None) -> None:
        functions = [_function(each, number) for number, each in enumerate(listed(declared), 1)]
        self._schemas = {
            each["name"]: ReplySchema(each["parameters"], f'the tool "{each["name"][:80]}"')
            for each in functions
        }
        if len(self._schemas) < len(functions):
            raise InputError("two tools have the same name. Give each its own.")
        mode, only = _choice(choice, self._schemas)
        if isinstance(choice, dict) and choice.get("disable_parallel_tool_use"):
            parallel = False
        if str(parallel).lower() not in ("none", "", "true", "false"):
            raise InputError("parallel_tool_calls must be true or false.")
        self.offered = Tools(functions, mode, only, str(parallel).lower() != "false")
        self.sha256 = sha256(orjson.dumps(self.offered)).hexdigest()

    def judge_calls(
        self, objection: Callable[[Any], str | None] | None, calls: Sequence[ToolCall]
    ) -> Verdict:
        """Check each call's name and arguments. `objection` is the user's check of them all."""
        read: list[dict[str, Any]] = []
        repairs: list[Repair] = []
        try:
            for call in calls:
                arguments, text, repaired = self._schema_of(call["name"], len(calls)).read(
                    call["arguments"]
                )
                read.append({"name": call["name"], "arguments": arguments, "text": text})
                repairs += repaired
        except InvalidReply as error:
            return Verdict("invalid", reason=f'the call of "{call["name"][:80]}": {error}')
        # As the model spelled them, so that no long number loses a digit.
        spelled = [{"name": c["name"], "arguments": orjson.Fragment(c.pop("text"))} for c in read]
        if objection and (why := objection(read)):
            return Verdict("invalid", reason=why)
        state: Literal["valid", "repaired"] = "repaired" if repairs else "valid"
        return Verdict(state, repairs=tuple(repairs), tool_calls=orjson.dumps(spelled).decode())

    def judge_text(self, check: Check | None, text: str) -> Verdict:
        """Check a reply that makes no call, which is invalid where one is required."""
        if self.offered.choice == "required":
            return Verdict("invalid", reason="tool_choice asks for a call, and the reply has none")
        return check(text) if check else VALID

    def _schema_of(self, name: str, calls: int) -> ReplySchema:
        offered = self.offered
        if name not in self._schemas:
            raise InvalidReply("there is no such tool")
        if offered.choice == "none" or offered.only not in (None, name):
            raise InvalidReply("tool_choice does not allow it")
        if calls > 1 and not offered.parallel:
            raise InvalidReply(f"one call is allowed, and the reply has {calls}")
        return self._schemas[name]


def toolset(declared: Any, choice: Any = None, parallel: Any = None) -> Toolset | None:
    """Read tools, or return None if there are none. Equal ones give the same object."""
    if not listed(declared):
        if isinstance(choice, dict) or choice not in (None, "", "auto", "none"):
            raise InputError("tool_choice asks for a call, but there are no tools. Add them.")
        return None
    if nests_deeper(declared, _MAX_DEPTH):
        raise InputError(f"tools may nest at most {_MAX_DEPTH} levels deep.")
    encoded = orjson.dumps([declared, choice, parallel], default=str)
    if len(encoded) > MAX_TOOLS_BYTES:
        raise InputError(f"a prompt's tools may hold at most {MAX_TOOLS_BYTES:,} bytes.")
    return _compiled(encoded)


@lru_cache(maxsize=256)
def _compiled(encoded: bytes) -> Toolset:
    return Toolset(*orjson.loads(encoded))


def load_tools(path: Input) -> Any:
    """Read a file of tools."""
    try:
        declared = load_json(read_text(path, MAX_TOOLS_BYTES, "a file of tools", "bytes"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON: {error.msg}.") from None
    except InvalidReply as error:
        raise InputError(f"{path}: {error}.") from None
    try:
        if not toolset(declared):
            raise InputError(f"it has no tools. List them, as in {_EXAMPLE}.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return declared


def tools_as_json(tools: Sequence[Mapping[str, Any] | type[BaseModel]]) -> str:
    """Write tools that were given in Python. A pydantic model is a tool of its own name."""

    def declared(tool: Any) -> Any:
        if not (isinstance(tool, type) and issubclass(tool, BaseModel)):
            return tool
        schema = tool.model_json_schema()
        about = schema.pop("description", None)
        return {"name": tool.__name__, "description": about, "parameters": schema}

    try:
        return orjson.dumps(
            [*map(declared, tools)] if isinstance(tools, Sequence) else tools
        ).decode()
    except orjson.JSONEncodeError:
        raise InputError("tools must be a list of dicts or of pydantic models.") from None


def listed(declared: Any) -> list[Any]:
    """The tools in a list, a lone tool, an MCP listing or Gemini's declarations."""
    if isinstance(declared, dict):
        declared = declared.get("result", declared)
    if isinstance(declared, dict):
        declared = declared.get("tools", [declared])
    if not isinstance(declared or [], list):
        raise InputError(f"tools must be a list, such as {_EXAMPLE}.")
    tools = []
    for tool in declared or ():
        members = {k: v for k, v in tool.items() if v} if isinstance(tool, dict) else {}
        if len(members) == 1 and members.keys() <= _DECLARATIONS:
            tools += listed(*members.values())
        else:
            tools.append(tool)
    return tools


def is_function(tool: Any) -> bool:
    """Whether the user would run this tool, and not the provider."""
    if not isinstance(tool, dict):
        return False
    if tool.get("type") is None:
        return "name" in tool or "function" in tool
    return tool["type"] == "function" or (tool["type"] == "custom" and "input_schema" in tool)


def _function(tool: Any, number: int) -> dict[str, Any]:
    if not is_function(tool):
        raise InputError(f"tool {number} is not a function. Write tools as in {_EXAMPLE}.")
    inner = tool.get("function")
    members = tool | inner if isinstance(inner, dict) else tool
    # A table gives every tool the members of all the others, as nulls.
    members = {name: v for name, v in members.items() if v is not None and name != "function"}
    if not (isinstance(name := members.get("name"), str) and name):
        raise InputError(f"tool {number} has no name. Give it one.")
    if unknown := sorted(members.keys() - _KNOWN):
        raise InputError(
            f'the tool "{name[:80]}" has "{unknown[0]}", which cannot be sent. Remove it.'
        )
    schemas = (members[n] for n in (*_SCHEMA_NAMES, *_GEMINI_SCHEMA_NAMES) if n in members)
    schema = _plain_schema(from_cell(next(schemas, None), "parameters") or {"properties": {}})
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise InputError(
            f'the parameters of "{name[:80]}" must be a JSON Schema with "type": "object".'
        )
    if not isinstance(members.get("description", ""), str):
        raise InputError(f'the description of "{name[:80]}" must be text.')
    described = {"description": members["description"]} if members.get("description") else {}
    strict = {"strict": True} if members.get("strict") else {}
    return {"name": name, **described, "parameters": {"type": "object"} | schema, **strict}


def _plain_schema(node: Any) -> Any:
    """Undo what a table's nulls and Gemini's capitals do to a JSON Schema."""
    if isinstance(node, list):
        return [_plain_schema(each) for each in node]
    if not isinstance(node, dict):
        return node
    plain = {}
    for keyword, value in node.items():
        if keyword in ("default", "const", "enum", "examples") and not _is_schema(value):
            if value is not None or (keyword == "default" and "null" in str(node)):
                plain[keyword] = value
        elif keyword == "type" and isinstance(value, str) and value.lower() in _TYPES:
            plain[keyword] = value.lower()
        elif value is not None:
            plain[keyword] = _plain_schema(value)
    if plain.get("nullable") is True and isinstance(plain.get("type"), str):
        plain["type"] = [plain["type"], "null"]
        del plain["nullable"]
    return plain


def _is_schema(value: Any) -> bool:
    """A property may itself be named `default` or `enum`."""
    return isinstance(value, dict) and str(value.get("type")).lower() in _TYPES


def _choice(choice: Any, names: Mapping[str, object]) -> tuple[Any, str | None]:
    """Whether a call is `auto`, `required` or `none`, and the one tool that it must be of."""
    word = choice or "auto"
    if isinstance(choice, dict):
        inner = choice.get("function")
        name = inner.get("name") if isinstance(inner, dict) else choice.get("name")
        word = name if name else choice.get("type")
        if name and isinstance(name, str) and name in names:
            return "required", name
    if isinstance(word, str) and word.lower() in _CHOICES:
        return _CHOICES[word.lower()], None
    if isinstance(word, str) and word in names:
        return "required", word
    raise InputError(
        f'tool_choice is {str(word)[:80]!r}. Use "auto", "required", "none" or the name of a tool.'
    )


def from_cell(cell: Any, name: str) -> Any:
    """Parse a cell that holds JSON as text, as a spreadsheet's must."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError as error:
        raise InputError(f'"{name}" is not JSON: {error.msg}.') from None
