"""Reads a chat in any of the shapes in which data sets publish one.

`load` stores a chat in `meta` as the file had it. Whatever needs its text or its roles asks here.
"""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Turn = dict[str, Any]

FIELDS = ("messages", "conversations", "conversation")
"""The fields in which a record, and so `meta`, has its chat."""

CONTENT_KEYS = ("text", "content", "value", "parts")
_ROLE_KEYS = ("role", "from", "speaker")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_ROLE_NAMES = {
    "system": ("system",),
    "user": ("user", "human", "prompter"),
    "assistant": ("assistant", "gpt", "chatgpt", "bot", "model", "function_call"),
    "tool": ("tool", "function", "observation", "function_response"),
}
_ROLES = {name: role for role, names in _ROLE_NAMES.items() for name in names}
# One object may hold a whole exchange, under keys such as these. jsonb forgets their order.
_EXCHANGES = (
    (_ROLE_NAMES["user"], _ROLE_NAMES["assistant"]),
    (("input", "instruction", "prompt", "question"), ("output", "response", "answer")),
)


def find(meta: Any) -> list[Turn] | None:
    """Return the chat that a row has in its `meta`, or None if the row is plain text."""
    found = (meta.get(name) for name in FIELDS) if isinstance(meta, dict) else ()
    return next((value for value in found if _is_objects(value)), None)


def is_chat(value: Any) -> bool:
    """Tell whether this is a list of turns that all say whose they are."""
    return _is_objects(value) and all(_first(turn, _ROLE_KEYS) for turn in _single_turns(value))


def is_made_from(text: str, chat: list[Turn]) -> bool:
    """Tell whether a row's text was made from this chat, as an article with comments is not."""
    # Content alone is looked for, since the texts that 1.1.0 stored have nothing else.
    if not is_chat(chat):
        return False
    lines = [line for turn in messages(chat) for line in turn["content"].splitlines()]
    return bool(lines) and all(line in text for line in lines)


def messages(chat: Any) -> list[Turn]:
    """Return the turns as chat templates take them. A role that is not known stays as it is."""
    if not _is_objects(chat := decoded(chat)):
        raise ValueError("the chat is not a list of turns")
    turns = [_message(turn) for turn in _single_turns(chat)]
    for number, turn in enumerate(turns, 1):
        if not turn["role"]:
            raise ValueError(f"turn {number} of the chat has no role")
    return turns


def texts(chat: list[Turn]) -> Iterator[str]:
    """Yield all that is said in a chat: each turn's reasoning, content and tool calls."""
    for turn in _single_turns(chat):
        reasoning, content, calls = _said(turn)
        yield from reasoning
        yield from content
        for call in calls:
            function = call["function"]
            yield from (_string(function[key]) for key in ("name", "arguments") if function[key])


def decoded(value: Any) -> Any:
    """Undo the encoding of a chat, or of each of its turns, as JSON or as Python prints it.

    Other values are returned as they are. One that only starts like a chat raises ValueError.
    """
    if isinstance(value, list) and value and all(_starts(turn, "{") for turn in value):
        return [_parse(turn) for turn in value]
    return decoded(_parse(value)) if _starts(value, "[{") else value


def _starts(value: Any, brackets: str) -> bool:
    """Tell whether this is a string that opens these brackets, and then a key."""
    quotes = (brackets + '"', brackets + "'")
    return isinstance(value, str) and "".join(value[:40].split()).startswith(quotes)


def _parse(source: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(source, strict=False)
    try:
        # NumPy, and so pandas, prints an array's items on lines of their own, without commas.
        value = ast.literal_eval(source.strip().replace("}\n {", "}, {"))
        return json.loads(json.dumps(value))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise ValueError("it holds an encoded list that is neither JSON nor Python's") from None


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is dict for item in value)


def _first(turn: Turn, keys: tuple[str, ...]) -> Any:
    """Tables that join several data sets give each turn the keys of all, most of them null."""
    for key in keys:
        if (value := turn.get(key)) is not None and value != "":
            return value
    return None


def _single_turns(chat: list[Turn]) -> Iterator[Turn]:
    for turn in chat:
        yield from [turn] if _first(turn, _ROLE_KEYS) else _exchange(turn) or [turn]


def _exchange(turn: Turn) -> list[Turn]:
    for asking, answering in _EXCHANGES:
        if not (turn.keys().isdisjoint(asking) or turn.keys().isdisjoint(answering)):
            sides = ("system", ("system",)), ("user", asking), ("assistant", answering)
            said = ((role, turn.get(key)) for role, keys in sides for key in keys)
            return [{"role": role, "content": content} for role, content in said if content]
    return []


def _message(turn: Turn) -> Turn:
    reasoning, content, calls = _said(turn)
    role = str(_first(turn, _ROLE_KEYS) or "")
    rewritten = {*_ROLE_KEYS, *CONTENT_KEYS, "tool_calls", "function_call"}
    message = {
        "role": _ROLES.get(role.lower(), role),
        "content": "\n".join(content),
        **{key: value for key, value in turn.items() if key not in rewritten and value is not None},
    }
    if reasoning:
        message["reasoning_content"] = "\n".join(reasoning)
    if calls:
        message["tool_calls"] = calls
    return message


def _said(turn: Turn) -> tuple[list[str], list[str], list[Turn]]:
    """Return a turn's reasoning, its content and its calls, which may also be among its parts."""
    thought, said = _first(turn, _REASONING_KEYS), _first(turn, CONTENT_KEYS)
    reasoning = [] if thought is None else [_string(thought)]
    content: list[str] = []
    calls = _listed(_json_value(_first(turn, ("tool_calls", "function_call"))))
    if said is not None and _first(turn, _ROLE_KEYS) == "function_call":
        return reasoning, content, [_call(call) for call in _listed(_json_value(said))]
    for part in _listed(said):
        if type(part) is not dict:
            content.append(_string(part))
        elif part.get("type") == "tool_use":
            calls.append(part)
        elif any(inner := _said(part)):
            reasoning += inner[0]
            content += inner[1]
            calls += inner[2]
        elif part is said:
            content.append(_string(part))  # A tool's result, where other parts are images.
    return reasoning, content, [_call(call) for call in calls]


def _call(call: Any) -> Turn:
    if type(call := _json_value(call)) is not dict:
        call = {"name": call}
    function = call["function"] if type(call.get("function")) is dict else call
    arguments = _json_value(_first(function, ("arguments", "input", "parameters", "args")))
    return {
        **({"id": call["id"]} if call.get("id") else {}),
        "type": "function",
        "function": {"name": function.get("name"), "arguments": arguments or {}},
    }


def _listed(value: Any) -> list[Any]:
    return [item for item in (value if type(value) is list else [value]) if item is not None]


def _json_value(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _string(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
