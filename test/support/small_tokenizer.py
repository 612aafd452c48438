"""A real byte-level BPE tokenizer, small enough to train in a test."""

import json
from pathlib import Path

import pytest

tokenizers = pytest.importorskip("tokenizers")

END = "<|end|>"
WORDS = ["alpha", "beta", "gamma", "plants", "need", "light", "é😀", "日本語", "\n"]
CHATML = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def save(folder="model", added=0, template=None):
    """Save one as a model's folder has it, with the settings that a careless save leaves in."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [" ".join(WORDS)] * 2, 280, special_tokens=["<|start|>", END], show_progress=False
    )
    tokenizer.add_tokens([f"<{n}>" for n in range(added)])
    plain = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    careless = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    careless.enable_truncation(4)
    careless.enable_padding(length=4)
    careless.model.dropout = 0.5
    careless.post_processor = tokenizers.processors.TemplateProcessing(
        "<|start|> $A", special_tokens=[("<|start|>", 0)]
    )
    Path(folder).mkdir()
    careless.save(f"{folder}/tokenizer.json")
    settings = {"eos_token": {"content": END, "__type": "AddedToken"}, "chat_template": template}
    Path(folder, "tokenizer_config.json").write_text(json.dumps(settings))
    return plain


def fill(db, rng, table, rows, longest=40):
    with db.cursor().copy(f"COPY {table} (id, text) FROM STDIN") as copy:
        for key in range(rows):
            copy.write_row([key, " ".join(rng.choices(WORDS, k=rng.randrange(longest)))])
