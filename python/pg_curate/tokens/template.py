"""Renders a chat with a model's Jinja template, and finds what the assistant wrote in the result.

A template may mark that itself, with {% generation %}. Otherwise it is what the template writes
while its loop is at an assistant's turn, after the header that would prompt the model. Either way
a sample chat must come out right before any other is trusted.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from itertools import count, takewhile
from operator import eq
from typing import Any, NamedTuple, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from pg_curate.chat_turns import Turn
from pg_curate.errors import CurateError
from pg_curate.tokens.chats import Chat

Span = tuple[int, int]

_ROLES = ("system", "developer", "user", "assistant", "tool")
_REASONING = ("reasoning_content", "thinking", "reasoning")
_TAG = re.compile(r"<[^<>\s]+>")
_MARKED = 0
"""The number of the place where {% generation %} is. Loops count from 1."""

_SAMPLE_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "look",
            "description": "Looks.",
            "parameters": {"type": "object", "properties": {"at": {"type": "string"}}},
        },
    }
]
_SAMPLE_CALL = {"id": "call12345", "type": "function"} | {
    "function": {"name": "look", "arguments": {"at": "Zcall"}}
}


class Templates:
    """A model's template, and the one for chats with tools, where it has two."""

    def __init__(self, name: str, source: Any, tokens: dict[str, str]) -> None:
        named = {"default": source}
        if isinstance(source, list):
            named = {each["name"]: each["template"] for each in source}
        if not named.get("default"):
            raise CurateError(
                f"{name} has no chat template; name a tokenizer that has one with --tokenizer, "
                "or read the rows as plain text with --no-chat"
            )
        self._default = _Template(name, named["default"], tokens)
        self._for_tools = self._default
        if "tool_use" in named:
            self._for_tools = _Template(name, named["tool_use"], tokens)

    def render(self, chat: Chat) -> tuple[str, list[Span]]:
        """Return the text and the assistant's spans, or raise ValueError."""
        return (self._for_tools if chat.tools else self._default).checked(chat)

    def text(self, chat: Chat, prompt: bool = False) -> str:
        """Return the text alone. With `prompt`, it ends where the model would answer."""
        return (self._for_tools if chat.tools else self._default).run(chat, prompt)[0]


class _Frame(NamedTuple):
    """What a template writes around an answer."""

    prompt: str
    """Asks the model to answer, and may open its reasoning."""
    header: str
    """The part of the prompt that stands before every answer."""
    stop: str
    """If answers have no end of their own, the tag that opens a question. The model stops by it."""


@dataclass
class _Trace:
    """Notes how much has been written whenever a loop comes to its next item, or ends."""

    length: int = 0
    opened: dict[int, int] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)

    def _reach(self, place: int, item: Any) -> None:
        if (start := self.opened.pop(place, self.length)) < self.length:
            self.spans.append((start, self.length))
        if isinstance(item, dict) and item.get("role") == "assistant":
            self.opened[place] = self.length


def _reach(place: int, item: nodes.Expr) -> nodes.Stmt:
    trace = nodes.Name("_trace", "load")
    return nodes.ExprStmt(nodes.Filter(trace, "_reach", [nodes.Const(place), item], [], None, None))


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        enter, leave = (
            _reach(_MARKED, nodes.Const(item)) for item in ({"role": "assistant"}, None)
        )
        return [enter, nodes.Scope(body), leave]


class _TraceLoops(NodeTransformer):
    def __init__(self) -> None:
        self._places = count(_MARKED + 1)

    def visit_For(self, loop: nodes.For) -> list[nodes.Node]:
        self.generic_visit(loop)
        if not isinstance(loop.target, nodes.Name):
            return [loop]
        place = next(self._places)
        loop.body.insert(0, _reach(place, nodes.Name(loop.target.name, "load")))
        return [loop, _reach(place, nodes.Const(None))]


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@cache
def _environment() -> ImmutableSandboxedEnvironment:
    """Return the dialect that Transformers gives templates."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["_reach"] = _Trace._reach
    environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment


class _Template:
    def __init__(self, name: str, source: str, tokens: dict[str, str]) -> None:
        self._label, self._source, self._tokens = f"the chat template of {name}", source, tokens
        self._verdicts: dict[str, str | None] = {}
        try:
            tree = _environment().parse(source)
            self._marks = any(each.name == "_reach" for each in tree.find_all(nodes.Filter))
            if not self._marks:
                tree = _TraceLoops().visit(tree)
            tree.set_lineno(1)
            self._compiled = _environment().from_string(tree)
        except TemplateError as error:
            raise CurateError(f"{self._label} is not valid: {error}") from None

    def run(self, chat: Chat, prompt: bool = False) -> tuple[str, list[Span]]:
        """Return the text, and what was marked or else written at the assistant's turns."""
        try:
            return self._run([_for_template(turn, False) for turn in chat.turns], chat, prompt)
        except ValueError:
            # Some templates take a call's arguments only as the text of their JSON.
            if not any("tool_calls" in turn for turn in chat.turns):
                raise
            return self._run([_for_template(turn, True) for turn in chat.turns], chat, prompt)

    def _run(self, turns: list[Turn], chat: Chat, prompt: bool) -> tuple[str, list[Span]]:
        trace, parts = _Trace(), []
        given = {"messages": turns, "tools": chat.tools or None, "documents": None, "_trace": trace}
        try:
            for part in self._compiled.generate(self._tokens | given, add_generation_prompt=prompt):
                parts.append(part)
                trace.length += len(part)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise ValueError(f"{self._label} refuses it: {error}") from None
        return "".join(parts), sorted(trace.spans)

    def _answers(self, chat: Chat) -> tuple[str, list[Span]]:
        text, spans = self.run(chat)
        if self._marks or not spans:
            return text, spans
        if chat.turns[-1]["role"] == "assistant":
            if text[spans[-1][1] :] == self._tokens.get("eos_token"):
                spans[-1] = spans[-1][0], len(text)
            text += self._frame.stop
        if self._frame.stop:
            spans = [(a, tag.end() if (tag := _TAG.match(text, b)) else b) for a, b in spans]
        return text, [(self._after_header(text, start, end), end) for start, end in spans]

    @cached_property
    def _frame(self) -> _Frame:
        asked = [{"role": "user", "content": "Z"}]
        plain, prompted = (self.run(Chat(asked), prompt)[0] for prompt in (False, True))
        text, spans = self.run(Chat([*asked, {"role": "assistant", "content": "Zanswer"}] * 2))
        if not spans:
            return _Frame("", "", "")
        start, end = spans[0]
        prompt = prompted[start:] if prompted[:start] == text[:start] else prompted[len(plain) :]
        stop = _TAG.match(text, end) if text.endswith("Zanswer") else None
        return _Frame(prompt, prompt[: _shared(prompt, text[start:])], stop[0] if stop else "")

    def _after_header(self, text: str, start: int, end: int) -> int:
        prompt, header, _ = self._frame
        found = text.find(header, start, end)
        if found < 0:
            return start + _shared(header, text[start:end])
        return found + len(prompt if text.startswith(prompt, found, end) else header)

    def checked(self, chat: Chat) -> tuple[str, list[Span]]:
        roles = dict.fromkeys(turn["role"] for turn in chat.turns)
        for role in roles:
            if role not in _ROLES and not any(q + role + q in self._source for q in "'\""):
                raise ValueError(f'it has the role "{role}", which {self._label} does not know')
        if "assistant" not in roles:
            raise ValueError("it has no turn of the assistant, so nothing in it would be learned")
        text, spans = self._answers(chat)
        calls = any(turn.get("tool_calls") for turn in chat.turns)
        for feature in (*roles, *["tool_calls"] * calls):
            if feature not in self._verdicts:
                self._verdicts[feature] = self._try(feature)
            if problem := self._verdicts[feature]:
                raise ValueError(problem)
        for turn in chat.turns:
            thought = str(turn.get("reasoning_content") or "").strip()
            if thought and not (turn.get("content") or turn.get("tool_calls") or thought in text):
                raise ValueError(f"{self._label} leaves out the reasoning, which is all of a turn")
        if not any(start < end for start, end in spans):
            raise ValueError(f"{self._label} writes nothing of the assistant's turns")
        return text, spans

    def _try(self, feature: str) -> str | None:
        """Say what the template gets wrong in a sample that has this role, or has tool calls."""
        for chat in _samples(feature):
            try:
                text, spans = self._answers(chat)
            except ValueError:
                continue
            answers = "".join(text[start:end] for start, end in spans)
            own = {"assistant": "Zanswer", "tool_calls": "Zcall"}.get(feature)
            if (own or "Zother") not in text:
                kind = "tool calls" if feature == "tool_calls" else f'turns of the role "{feature}"'
                return f"{self._label} leaves out its {kind}"
            if "Zother" in answers or (own and own not in answers):
                break
            return None
        return (
            f"cannot tell which tokens {self._label} gives the assistant; "
            "put them between {% generation %} and {% endgeneration %}"
        )


def _shared(first: str, second: str) -> int:
    """Return the length of the start that both have."""
    return sum(takewhile(bool, map(eq, first, second)))


def _samples(feature: str) -> list[Chat]:
    """Return chats with that feature, in the orders that templates may insist on."""
    other = {
        "role": "user" if feature in ("assistant", "tool_calls") else feature,
        "content": "Zother",
    }
    question, answer = {"role": "user", "content": "Z"}, {"role": "assistant", "content": "Zanswer"}
    call = {"role": "assistant", "content": "", "tool_calls": [_SAMPLE_CALL]}
    if feature == "tool_calls":
        return [Chat([other, call], _SAMPLE_TOOLS)]
    if other["role"] == "user":
        return [Chat([other, answer] * 2)]
    if feature in ("system", "developer"):
        return [Chat([other, question, answer])]
    result = other | {"name": "look", "tool_call_id": _SAMPLE_CALL["id"]}
    return [
        Chat([question, call, result, answer], _SAMPLE_TOOLS),
        Chat([question, answer, other, answer]),
        Chat([other, question, answer]),
    ]


def _for_template(turn: Turn, encode_arguments: bool) -> Turn:
    """Templates expect no null, and know the reasoning by one of two names."""
    given = {key: value for key, value in turn.items() if value is not None}
    reasoning = next((given[key] for key in _REASONING if key in given), None)
    if reasoning is not None:
        given = {"thinking": reasoning, **given, "reasoning_content": reasoning}
    if encode_arguments and "tool_calls" in given:
        given["tool_calls"] = list(map(_with_encoded_arguments, given["tool_calls"]))
    return given


def _with_encoded_arguments(call: Turn) -> Turn:
    function = call.get("function", {})
    arguments = json.dumps(function.get("arguments"), ensure_ascii=False)
    return call | {"function": function | {"arguments": arguments}}
