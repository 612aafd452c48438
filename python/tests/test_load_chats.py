"""Chats load whole, in each shape in which they are published."""

import csv
import io
import json
import random
from contextlib import suppress

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from pg_curate import chat_turns, database
from pg_curate.loading.stored_chats import stored_in

CHAT = [
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": "It's so."},
    {"role": "user", "content": "Où ?"},
    {"role": "assistant", "content": "Ici."},
]
TEXT = "Why? It's so. Où ? Ici."
SHAREGPT = [{"from": ("human", "gpt")[n % 2], "value": t["content"]} for n, t in enumerate(CHAT)]
PAIRS = [{"assistant": "It's so.", "human": "Why?"}, {"assistant": "Ici.", "human": "Où ?"}]
SHAPES = {
    "messages": {"messages": CHAT},
    "sharegpt": {"conversations": SHAREGPT},
    "null keys": {"messages": [{"role": None, "content": None} | turn for turn in SHAREGPT]},
    "pairs": {"conversation": PAIRS},
    "inputs": {"conversation": [{"input": p["human"], "output": p["assistant"]} for p in PAIRS]},
    "parts": {
        "messages": [
            turn | {"content": [{"type": "image_url", "image_url": "u"}, {"text": turn["content"]}]}
            for turn in CHAT
        ]
    },
}


def stored(table):
    return [(text, chat_turns.messages(chat_turns.find(meta))) for _, text, meta in table()]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_chat_keeps_its_turns(command, write, db, table, shape):
    record = {"source": "s", **SHAPES[shape]}
    assert "one record" not in command("load", "docs", write("a.jsonl", [record]))
    assert table() == [(1, TEXT, record)]
    assert stored(table) == [(TEXT, CHAT)]
    assert stored_in(db, database.resolve(db, "docs"))


def test_chats_under_one_name_or_another(command, write, table):
    records = [{"messages": CHAT, "conversations": None}, {"conversations": SHAREGPT}]
    command("load", "docs", write("a.jsonl", records))
    assert stored(table) == [(TEXT, CHAT)] * 2


@pytest.mark.parametrize("how", ["absent", "null", "csv", "late text"])
def test_chats_among_plain_texts(command, write, table, how):
    plain, chat = {"text": "Salt."}, {"messages": CHAT}
    name, content = {
        "absent": ("a.jsonl", [chat, plain]),
        "null": ("a.jsonl", [chat | {"text": None}, plain | {"messages": None}]),
        "csv": ("a.csv", 'text,messages\n,"{}"\nSalt.,\n'.format(str(CHAT).replace('"', '""'))),
        "late text": ("a.jsonl", [chat] * 300 + [plain]),
    }[how]
    command("load", "docs", write(name, content))
    rows = [(text, chat_turns.find(meta)) for _, text, meta in table()]
    assert rows[-2:] == [(TEXT, CHAT), ("Salt.", None)]


def test_paths_go_through_a_list_turn_by_turn(command, write, table):
    path = write("a.jsonl", [{"conversation": PAIRS}])
    options = "--text-field conversation.human --text-field conversation.assistant"
    command("load", "docs", path, *options.split())
    assert stored(table) == [(TEXT, CHAT)]


@pytest.mark.parametrize("options", [[], ["--text-field", "dialog"], ["--column", "dialog"]])
def test_a_chat_of_another_name_is_found(command, write, table, options):
    command("load", "docs", write("a.jsonl", [{"dialog": CHAT}]), *options)
    assert table(columns="text, meta->'messages'") == [(TEXT, CHAT)]


@pytest.mark.parametrize(
    ("name", "content", "chats"),
    [
        ("a.jsonl", [CHAT, SHAREGPT], 2),
        ("a.json", [CHAT, SHAREGPT], 2),
        ("a.jsonl", [CHAT], 1),
        ("a.json", json.dumps([CHAT, SHAREGPT], indent=1), 2),
    ],
)
def test_a_list_of_turns_is_one_chat(command, write, table, name, content, chats):
    command("load", "docs", write(name, content))
    assert stored(table) == [(TEXT, CHAT)] * chats


def test_one_array_of_records_with_roles_is_no_chat(command, write, table):
    command("load", "docs", write("a.json", json.dumps(CHAT)))
    assert table(columns="count(*)") == [(4,)]


@pytest.mark.parametrize("save", [pq.write_table, pyarrow.feather.write_feather])
def test_turns_that_are_values_of_json(command, table, save):
    turns = pa.array(map(json.dumps, CHAT), pa.json_())
    lists = pa.ListArray.from_arrays([0, len(CHAT)], turns)
    save(pa.table({"messages": lists, "tools": lists}), "a")
    command("load", "docs", "a")
    assert table() == [(1, TEXT, {"messages": CHAT, "tools": CHAT})]


def as_csv(cell):
    out = io.StringIO()
    csv.writer(out).writerows([["source", "messages"], ["s", cell]])
    return out.getvalue()


ENCODED = {
    "json": json.dumps(CHAT, indent=1),
    "python": repr(CHAT),
    "numpy": "[" + "\n ".join(map(repr, CHAT)) + "]",
}


@pytest.mark.parametrize("how", ENCODED)
def test_a_chat_in_a_string(command, write, table, how):
    command("load", "docs", write("a.csv", as_csv(ENCODED[how])))
    assert table() == [(1, TEXT, {"source": "s", "messages": CHAT})]


def test_a_chat_that_cannot_be_decoded_is_refused(command, write):
    path = write("a.csv", as_csv("[{'role': 'user', 'content': open('x')}]"))
    assert 'line 2: cannot read the chat in "messages"' in command.fails("load", "docs", path)


def test_a_text_that_looks_like_a_chat_stays_as_it_is(command, write, table):
    command("load", "docs", write("a.jsonl", [{"text": json.dumps(CHAT)}]))
    assert table() == [(1, json.dumps(CHAT), {})]


CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Brest"}}}
CALLING = {
    "openai": {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Look it up.",
        "tool_calls": [{"function": {"name": "tide", "arguments": '{"port":"Brest"}'}}],
    },
    "parts": {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Look it up."},
            {"type": "tool_use", "name": "tide", "input": {"port": "Brest"}},
        ],
    },
    "sharegpt": {
        "from": "function_call",
        "reasoning_content": "Look it up.",
        "value": json.dumps(CALL["function"]),
    },
}


@pytest.mark.parametrize("shape", CALLING)
def test_reasoning_and_tool_calls_are_part_of_the_text(command, write, table, shape):
    chat = [CHAT[0], CALLING[shape], {"from": "observation", "value": {"high": 7}}]
    command("load", "docs", write("a.jsonl", [{"messages": chat}]))
    assert table(columns="meta->'messages'") == [(chat,)]
    calling = {"role": "assistant", "content": "", "reasoning_content": "Look it up."}
    assert stored(table) == [
        (
            'Why? Look it up. tide {"port": "Brest"} {"high": 7}',
            [CHAT[0], calling | {"tool_calls": [CALL]}, {"role": "tool", "content": '{"high": 7}'}],
        )
    ]


def test_turns_without_any_text_are_refused(command, write):
    path = write("a.jsonl", [{"messages": [{"role": "user", "utterance": "Why?"}]}])
    assert "found no text" in command.fails("load", "docs", path)


def test_an_article_with_comments_is_no_chat(command, write, db):
    command("load", "docs", write("a.jsonl", [{"text": "An article.", "conversation": CHAT}]))
    assert not stored_in(db, database.resolve(db, "docs"))


def test_a_chat_whose_text_is_its_content_alone_is_found(db):
    db.execute("CREATE TABLE docs (id bigint, text text, meta jsonb)")
    meta = json.dumps({"messages": [CHAT[0], CALLING["openai"], CHAT[1]]})
    db.execute("INSERT INTO docs VALUES (1, 'prose', '{}'), (2, 'Why? It''s so.', %s)", [meta])
    assert stored_in(db, database.resolve(db, "docs"))


def test_any_turns_give_strings_or_a_value_error():
    rng = random.Random(4)
    keys = ["role", "from", "content", "value", "parts", "type", "human", "gpt"]
    keys += ["tool_calls", "function", "name", "arguments"]
    leaves = [None, "", 1, "user", "function_call", "tool_use", '{"name": 1}', "[{'"]

    def value(depth):
        kind = rng.randrange(3 if depth else 1)
        if kind == 1:
            return [value(depth - 1) for _ in range(rng.randrange(3))]
        return turn(depth - 1) if kind else rng.choice(leaves)

    def turn(depth):
        return {key: value(depth) for key in rng.sample(keys, 4)}

    read = 0
    for _ in range(2000):
        chat = [turn(3)]
        assert all(type(text) is str for text in chat_turns.texts(chat))
        with suppress(ValueError):
            assert all(type(each["content"]) is str for each in chat_turns.messages(chat))
            read += 1
    assert read > 500
