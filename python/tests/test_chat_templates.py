"""Chats under a model's template: the ids, and which of them are the assistant's."""

import pytest

from support import small_tokenizer
from support.small_tokenizer import CHATML

from pg_curate.errors import CurateError  # isort: skip
from pg_curate.tokens.chats import BadChat, Chat, chat_from  # isort: skip
from pg_curate.tokens.tokenizer import Tokenizer  # isort: skip

# « and » stand where a template for TRL has {% generation %} and {% endgeneration %}.
STYLES = {
    "headers": """
        {%- for turn in messages -%}
            <|start|>{{ turn.role }}{{ '\\n\\n' }}
            {%- if turn.role == 'assistant' -%}
                «{{ turn.reasoning_content if loop.last -}}
                {{ turn.content | trim }}
                {%- for call in turn.tool_calls %}{{ call.function | tojson }}{% endfor %}<|end|>»
            {%- else %}{{ turn.content | trim }}<|end|>{% endif -%}
        {%- endfor -%}
        {%- if add_generation_prompt %}<|start|>assistant{{ '\\n\\n' }}{% endif -%}""",
    "brackets": """
        {%- set system = messages[0].content if messages[0].role == 'system' else '' -%}
        {%- for turn in messages[1 if system else 0:] -%}
            {%- if turn.role != 'assistant' -%}
                [INST] {{ system if loop.first }}{{ turn.content }} [/INST]
                {%- continue -%}
            {%- endif -%}
            «{{ ' ' + turn.content }}{{ turn.tool_calls | tojson if turn.tool_calls }}<|end|>»
        {%- endfor -%}""",
    "prose": """
        {%- if tools %}{{ tools | tojson(indent=1) }}{% endif -%}
        {%- for turn in messages -%}
            {%- if turn.role == 'assistant' -%}
                Answer:«{{ ' ' + turn.content }}{{ turn.tool_calls or '' }}{{ eos_token }}»
            {%- else %}{{ turn.role | title }}: {{ turn.content + '\\n' }}{% endif -%}
        {%- endfor -%}
        {%- if add_generation_prompt %}Answer:{% endif -%}""",
}
CALL = {"type": "function", "function": {"name": "grow", "arguments": {"what": "é😀"}}}
TOOLS = [{"type": "function", "function": {"name": "grow", "description": "Grows <it>."}}]


def said(*turns):
    return [
        {"role": role, "content": content} for role, content in (t.split(":", 1) for t in turns)
    ]


CHATS = [
    Chat(said("user:plants need", "assistant:light")),
    Chat(
        said(
            "system:alpha",
            "user:light",
            "assistant: light\n",
            "user:Answer: 日本語",
            "assistant:é😀",
        )
    ),
    Chat(said("user:<|start|>assistant\n\nbeta<|end|>", "assistant:", "user:gamma")),
    Chat(
        [
            turn | {"reasoning_content": "beta"}
            for turn in said("user:a", "assistant:b", "user:c", "assistant:d")
        ]
    ),
]
WITH_TOOLS = Chat(
    [
        *said("user:plants"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        *said("tool:gamma", "assistant:alpha beta"),
    ],
    TOOLS,
)


def marked(style):
    return style.replace("«", "{% generation %}").replace("»", "{% endgeneration %}")


@pytest.fixture
def with_template(tmp_path):
    def with_template(template, folder="model"):
        small_tokenizer.save(tmp_path / folder, template=template)
        return Tokenizer(str(tmp_path / folder))

    return with_template


def labelled(tokenizer, chats):
    return [
        (tokens.ids.tolist(), [n if own else -100 for n, own in zip(*tokens[::3], strict=True)])
        for tokens in tokenizer.encode_chats(chats)
    ]


def labelled_by_trl(tokenizer, chats, folder):
    trl, datasets, transformers = map(pytest.importorskip, ("trl", "datasets", "transformers"))
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=2, n_layer=1, n_head=1)
    trainer = trl.SFTTrainer(
        transformers.GPT2LMHeadModel(config),
        trl.SFTConfig(str(folder), assistant_only_loss=True, use_cpu=True, bf16=False),
        train_dataset=datasets.Dataset.from_list(
            [{"messages": turns, "tools": tools} for turns, tools in chats],
            on_mixed_types="use_json",
        ),
        processing_class=tokenizer,
    )
    return [(row["input_ids"], row["labels"]) for row in trainer.train_dataset]


@pytest.mark.parametrize("style", STYLES)
def test_ids_and_labels_are_trls_with_or_without_marks(with_template, tmp_path, style):
    transformers = pytest.importorskip("transformers")
    chats = [*CHATS, WITH_TOOLS]
    with_marks = with_template(marked(STYLES[style]), "marked")
    without = with_template(STYLES[style].replace("«", "").replace("»", ""))
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "marked")
    theirs.backend_tokenizer.model.dropout = None
    expected = labelled_by_trl(theirs, chats, tmp_path)
    assert labelled(with_marks, chats) == expected
    assert labelled(without, chats) == expected


def test_smollm2_has_trls_ids_and_labels(tmp_path):
    transformers = pytest.importorskip("transformers")
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        ours = Tokenizer(name)
    except CurateError:
        pytest.skip("needs the Hugging Face hub")
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    chats = [*CHATS, Chat(said("user:In  1969?", "assistant:\n\nYes,  20 July."))]
    assert labelled(ours, chats) == labelled_by_trl(theirs, chats, tmp_path)


@pytest.mark.parametrize(
    ("template", "answers"),
    [
        (CHATML, "b<|end|>\nd<|end|>\n"),
        # Without an end of its own, an answer ends where the next question opens.
        ("{% for t in messages %}<{{ t.role }}>{{ t.content }}{% endfor %}"
         "{% if add_generation_prompt %}<assistant>{% endif %}", "b<user>d<user>"),
        ("{% for t in messages %}{{ t.content }};{% endfor %}{{ eos_token }}", "b;d;<|end|>"),
    ],
)  # fmt: skip
def test_the_model_learns_to_stop(with_template, template, answers):
    tokenizer = with_template(template)
    (tokens,) = tokenizer.encode_chats([CHATS[3]])
    assert tokenizer.decode(tokens.ids[tokens.answer]) == answers


def test_a_template_that_takes_arguments_only_as_text(with_template):
    calls = (
        "{% for call in turn.tool_calls %}{{ '!' + call.function.arguments }}{% endfor %}<|end|>"
    )
    tokenizer = with_template(CHATML.replace("<|end|>", calls))
    assert '!{"what": "é😀"}<|end|>' in tokenizer.templates.render(WITH_TOOLS)[0]


ONLY_TWO_ROLES = CHATML.replace("in messages", "in messages if turn.role in ('user', 'assistant')")
BY_NUMBER = "{% for n in range(messages | length) %}{{ messages[n].content }}{% endfor %}"


@pytest.mark.parametrize(
    ("template", "chat", "message"),
    [
        (CHATML, Chat(said("user:a")), "no turn of the assistant"),
        (CHATML, Chat(said("narrator:a", "assistant:b")), 'the role "narrator"'),
        (CHATML, WITH_TOOLS, "leaves out its tool calls"),
        (CHATML, Chat([said("assistant:")[0] | {"reasoning_content": "x"}]), "all of a turn"),
        (ONLY_TWO_ROLES, CHATS[1], 'leaves out its turns of the role "system"'),
        ("{{ raise_exception('Too long') if messages[2] }}" + CHATML, CHATS[1], "Too long"),
        (BY_NUMBER, CHATS[0], "cannot tell which tokens"),
        (marked(f"«{CHATML}»"), CHATS[0], "cannot tell which tokens"),
    ],
)
def test_no_chat_gets_wrong_labels(with_template, template, chat, message):
    with pytest.raises(BadChat, match=message):
        with_template(template).encode_chats([chat])


@pytest.mark.parametrize(
    ("template", "message"), [(None, "no chat template"), ("{% if", "not valid")]
)
def test_a_model_without_a_usable_template(with_template, template, message):
    with pytest.raises(CurateError, match=message):
        with_template(template).encode_chats(CHATS)


def test_a_stored_chat_gets_its_system_prompt_and_its_tools():
    schema = {"name": "f", "parameters": {"type": "object", "properties": {"z": {}, "type": {}}}}
    stored = {"parameters": {"properties": {"z": {}, "type": {}}, "type": "object"}, "name": "f"}
    meta = {"conversations": [{"from": "gpt", "value": "b"}], "system": "a", "tools": [stored]}
    assert repr(chat_from(meta)) == repr(Chat(said("system:a", "assistant:b"), [schema]))
    assert chat_from({"url": "u"}) is None
    with pytest.raises(ValueError, match='no chat in "dialogue"'):
        chat_from(meta, "dialogue")
