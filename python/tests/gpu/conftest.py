"""The device under test, and a small model and corpus that need no download and no database."""

import json
import os
import random
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, PreTrainedTokenizerFast

WORDS = ["the", "of", "a", "river", "city", "was", "born", "in", "Oslo", "Lima", "1815", "old"]


@pytest.fixture(autouse=True)
def device(monkeypatch, tmp_path):
    """The GPU. With PG_CURATE_TEST_DEVICE=cpu the CPU stands in, to try the tests themselves."""
    monkeypatch.chdir(tmp_path)
    if os.environ.get("PG_CURATE_TEST_DEVICE") == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    torch.manual_seed(0)
    yield torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # The command allows TF32 for the rest of its process.
    torch.set_float32_matmul_precision("highest")


@pytest.fixture
def texts():
    """Texts of 3 to 120 words, of which many fill several sequences of 32 tokens."""
    rng = random.Random(0)
    return [" ".join(rng.choices(WORDS, k=rng.randint(3, 120))) for _ in range(32)]


@pytest.fixture
def tokenizer(texts):
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(texts, 320, special_tokens=["<s>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=trained, eos_token="<s>")


@pytest.fixture
def jobs(texts, tokenizer, tmp_path):
    """jobs.py, with the texts and the config of a model that has dropout in the working folder."""
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    tokenizer.save_pretrained("model")
    ends = {"bos_token_id": 0, "eos_token_id": 0}
    GPT2Config(vocab_size=320, n_embd=64, n_layer=2, n_head=2, **ends).save_pretrained("model")
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("jobs.py"))))
