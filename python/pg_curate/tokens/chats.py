"""A chat as a template takes it, from what a row holds."""

import json
from typing import Any, NamedTuple

from pg_curate import chat_turns
from pg_curate.chat_turns import Turn
from pg_curate.errors import CurateError

# jsonb sorts keys by length, and a template writes a tool's schema in the order that it is given.
_SCHEMA_ORDER = ("type", "function", "name", "description", "parameters", "properties", "required")


class Chat(NamedTuple):
    turns: list[Turn]
    tools: list[dict[str, Any]] | None = None


class BadChat(CurateError):
    """The chat at `index` cannot be labelled. The caller knows which row that is."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def chat_from(value: Any, field: str | None = None) -> Chat | None:
    """Read a list of turns, or the record that holds it beside "system" and "tools".

    Without `field`, a record that has no chat is plain text, and gives None.
    """
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith("{") else chat_turns.decoded(value)
    record = value if isinstance(value, dict) else {}
    if isinstance(value, dict):
        value = record.get(field) if field else chat_turns.find(record)
    if value is None:
        if field:
            raise ValueError(f'it has no chat in "{field}"')
        return None
    turns = chat_turns.messages(value)
    system = record.get("system")
    if system and isinstance(system, str) and turns[0]["role"] != "system":
        turns.insert(0, {"role": "system", "content": system})
    tools = chat_turns.decoded(record.get("tools"))
    is_listed = isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)
    return Chat(turns, _in_usual_order(tools) if tools and is_listed else None)


def _in_usual_order(schema: Any, of_names: bool = False) -> Any:
    if isinstance(schema, list):
        return list(map(_in_usual_order, schema))
    if not isinstance(schema, dict):
        return schema
    first = [] if of_names else [key for key in _SCHEMA_ORDER if key in schema]
    return {
        key: _in_usual_order(schema[key], key == "properties" and not of_names)
        for key in dict.fromkeys([*first, *schema])
    }
