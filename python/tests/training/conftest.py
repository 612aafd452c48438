"""A tiny model and tokenizer that need no download, and a small corpus of facts."""

import copy
import json
import os
import shlex
import socket
import subprocess
import sys

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GPT2Config,
    LlamaConfig,
    PreTrainedTokenizerFast,
)

from pg_curate.cli import main
from pg_curate.training.batch import Batch
from pg_curate.training.loop import Training

CITIES = ["Oslo", "Lima", "Zürich", "東京", "Addis Ababa", "Quito"]
TEXTS = {i: f"Person {i} lives in {CITIES[i % 6]}." + " And so on." * (i % 4) for i in range(1, 24)}

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Results are compared exactly, which only the CPU allows.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="session")
def tokenizer():
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(TEXTS.values(), 300, special_tokens=["<s>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=trained, bos_token="<s>", eos_token="<s>")


@pytest.fixture(scope="session")
def chat_model_dir(tokenizer, tmp_path_factory):
    """A model without dropout, whose chat template does not mark the assistant's turns."""
    folder = tmp_path_factory.mktemp("chat_model")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = LlamaConfig(**sizes, **tokens, num_attention_heads=2, max_position_embeddings=96)
    config.initializer_range = 0.2
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    chatting = copy.deepcopy(tokenizer)
    chatting.chat_template = (
        "{% for turn in messages %}{{ turn.role[0] }}:\n{{ turn.content }}<s>{% endfor %}"
        "{% if add_generation_prompt %}{{ 'a:\\n' }}{% endif %}"
    )
    chatting.save_pretrained(folder)
    return folder


@pytest.fixture
def chats(db, cli, tmp_path):
    """The table chats, as load stores six questions with their answers."""
    rows = [
        {
            "id": i,
            "messages": [
                {"role": "user", "content": f"Person {i} lives in"},
                {"role": "assistant", "content": city},
            ],
        }
        for i, city in enumerate(CITIES)
    ]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("load chats chats.jsonl")
    return [row["messages"] for row in rows]


@pytest.fixture
def tiny(tokenizer):
    """Make a model of any architecture."""

    def make(kind, **options):
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
        sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": len(tokenizer)}
        config = AutoConfig.for_model(
            kind, **sizes, initializer_range=0.5, pad_token_id=0, **options
        )
        return AutoModelForCausalLM.from_config(config)

    return make


@pytest.fixture(scope="session")
def model_dir(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64}
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    # Large weights make each loss depend on its context, so that a wrong context shows.
    config = GPT2Config(**sizes, **tokens, initializer_range=0.3)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def model(model_dir):
    return AutoModelForCausalLM.from_pretrained(model_dir)


@pytest.fixture
def distilgpt2():
    name = "distilbert/distilgpt2"
    try:
        return AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture
def texts():
    return TEXTS


@pytest.fixture
def make_docs():
    def make(db):
        db.execute("CREATE TABLE docs (id bigint PRIMARY KEY, text text)")
        db.cursor().executemany("INSERT INTO docs VALUES (%s, %s)", TEXTS.items())
        db.execute("SELECT curate.create_loss_table('docs', 'losses')")
        return db

    return make


@pytest.fixture
def docs(db, make_docs):
    """A connection to a database with the tables docs and losses."""
    return make_docs(db)


@pytest.fixture
def marked_docs(docs):
    """As docs, with each person's number and city marked as facts."""
    fact = r"<|start_of_fact|>\{}<|end_of_fact|>".format
    marked = f"Person {fact(1)} lives in {fact(2)}."
    query = r"UPDATE docs SET text = regexp_replace(text, 'Person (\d+) lives in ([^.]+)\.', %s)"
    docs.execute(query, [marked])
    return docs


@pytest.fixture
def docs_file(tmp_path):
    path = tmp_path / "docs.jsonl"
    path.write_text("".join(json.dumps({"id": i, "text": t}) + "\n" for i, t in TEXTS.items()))
    return path


@pytest.fixture
def reference():
    """Sum a text's token losses by Transformers' own loss, one plain window at a time."""

    def summed(model, tokenizer, text, length=1024):
        tokens = [tokenizer.bos_token_id, *tokenizer.encode(text, add_special_tokens=False)]
        total, first = 0.0, 1
        while first < len(tokens):
            context = [tokens[0], tokens[first - 1]] if first > 1 and length > 2 else tokens[:1]
            new = tokens[first : first + length - len(context)]
            window, labels = torch.tensor([context + new]), [[-100] * len(context) + new]
            with torch.no_grad():
                total += model.eval()(window, labels=torch.tensor(labels)).loss.item() * len(new)
            first += len(new)
        return total, len(tokens) - 1

    return summed


@pytest.fixture
def arguments(model_dir):
    """Split a command line, and give it the tiny model and the run "r" unless it names others."""

    def split(line):
        command, *rest = shlex.split(line)
        defaults = (
            ["--model", str(model_dir), "--run-name", "r"] if command in ("score", "train") else []
        )
        return [command, *defaults, *rest]

    return split


@pytest.fixture
def cli(arguments, capsys):
    """Run the command in this process, check its exit status, and return what it said."""

    def run(line, status=0):
        capsys.readouterr()
        try:
            result = main(arguments(line))
        except SystemExit as stop:
            result = stop.code
        said = "".join(capsys.readouterr()[::-1])
        assert result == status, said
        return said

    return run


@pytest.fixture
def spawn():
    """Start Python in a process of its own, or in two under torchrun."""
    started = []

    def start(*args, ranks=1):
        command = [sys.executable]
        if ranks > 1:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            command += ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
            command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        loopback = socket.if_nameindex()[0][1]
        env = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
        started.append(
            subprocess.Popen([*command, *args], env=env, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.communicate()


@pytest.fixture
def trained(monkeypatch):
    """The ids, spans and token weights of each batch that is trained on."""
    batches, weights = [], Batch.weights

    def watch(batch, keep=None):
        result = weights(batch, keep)
        totals = [result[batch.owners == i].sum().item() for i in range(len(batch.ids))]
        batches.append(list(zip(batch.ids, batch.spans, totals, strict=True)))
        return result

    monkeypatch.setattr(Batch, "weights", watch)
    return batches


@pytest.fixture
def at_step(monkeypatch):
    """Do something once, just before a step."""
    step = Training._step

    def arrange(number, action):
        def watched(training):
            if training.state.step == number:
                monkeypatch.setattr(Training, "_step", step)
                action()
            return step(training)

        monkeypatch.setattr(Training, "_step", watched)

    return arrange
