"""Does routing a prompt to a domain's draft model speed up assisted generation?"""

import time
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from bench.common import Row, load_table, print_table, start_server
from bench.evidence.data import split_corpus
from bench.evidence.draft_models import drafter
from pg_curate import Router

VERIFIER = "distilbert/distilgpt2"
TOPICS = ("health", "law", "software_dev", "sports")
TRAINING_TOKENS = 200_000
PROMPTS_PER_TOPIC = 6
PROMPT_WORDS = 50
NEW_TOKENS = 24
DRAFTED_TOKENS = 2
ROUTED = "routed"

Chooser = Callable[[str], PreTrainedModel | None]


def about(topic: str, rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["topic"] == topic]


def topic_tokens(rows: list[Row], tokenizer: PreTrainedTokenizerBase) -> list[int]:
    """Return the first TRAINING_TOKENS tokens of some documents."""
    tokens: list[int] = []
    for row in rows:
        tokens += [*tokenizer.encode(row["text"], verbose=False), tokenizer.eos_token_id]
        if len(tokens) >= TRAINING_TOKENS:
            return tokens[:TRAINING_TOKENS]
    raise ValueError(f"a topic has only {len(tokens)} of the {TRAINING_TOKENS} tokens needed")


def train_drafters(
    streams: dict[str, list[int]], vocabulary: int
) -> tuple[dict[str, PreTrainedModel], dict[str, PreTrainedModel]]:
    """Return a drafter for each topic, and general ones that match their cost in two ways."""
    share = TRAINING_TOKENS // len(streams)
    mixes = {
        "general, one drafter's tokens": [t for stream in streams.values() for t in stream[:share]],
        "general, all drafters' tokens": [t for stream in streams.values() for t in stream],
    }
    return (
        {topic: drafter(tokens, vocabulary) for topic, tokens in streams.items()},
        {name: drafter(tokens, vocabulary) for name, tokens in mixes.items()},
    )


def build_router(rows: list[Row]) -> Router:
    with start_server("max_parallel_workers = 0") as server, server.connect() as db:
        load_table(db, "corpus", rows, {"topic": "text"})
        db.execute("""
            CREATE TABLE domains AS
            SELECT topic AS name, curate.unigram_agg(text) AS words FROM corpus GROUP BY topic""")
        return Router.from_database("domains", dsn=server.dsn)


def openings(rows: list[Row]) -> list[str]:
    """Make prompts from the first words of documents that go on after them."""
    documents = (row["text"].split() for row in rows)
    prompts = [" ".join(words[:PROMPT_WORDS]) for words in documents if len(words) > PROMPT_WORDS]
    return prompts[:PROMPTS_PER_TOPIC]


def measure(prompts: list[str], arms: dict[str, Chooser]) -> dict[str, NDArray[np.float64]]:
    """For each arm and prompt, return the new tokens, the verifier's passes and the CPU seconds."""
    tokenizer = AutoTokenizer.from_pretrained(VERIFIER)
    verifier = AutoModelForCausalLM.from_pretrained(VERIFIER)
    passes: list[None] = []
    verifier.register_forward_hook(lambda *_: passes.append(None))

    def generate(prompt: str, choose: Chooser) -> tuple[torch.Tensor, list[float]]:
        inputs = tokenizer(prompt, return_tensors="pt")
        passes.clear()
        start = time.process_time()
        output = verifier.generate(
            **inputs,
            assistant_model=choose(prompt),
            do_sample=False,
            max_new_tokens=NEW_TOKENS,
            pad_token_id=tokenizer.eos_token_id,
        )
        seconds = time.process_time() - start
        return output, [output.numel() - inputs.input_ids.numel(), len(passes), seconds]

    names = list(arms)
    generate(prompts[0], arms[ROUTED])  # The first call pays for paging the weights in.
    results: dict[str, list[list[float]]] = {name: [] for name in names}
    for number, prompt in enumerate(prompts):
        outputs = set()
        # The arms take turns going first, so that a busy spell falls on all of them alike.
        for name in np.roll(names, number):
            output, figures = generate(prompt, arms[name])
            outputs.add(tuple(output[0].tolist()))
            results[name].append(figures)
        if len(outputs) > 1:
            raise RuntimeError(f"a drafter changed the verifier's continuation of {prompt!r}")
    return {name: np.array(rows) for name, rows in results.items()}


def report(results: dict[str, NDArray[np.float64]]) -> None:
    def rates(figures: NDArray[np.float64]) -> NDArray[np.float64]:
        tokens, passes, seconds = figures.sum(axis=-2).T
        # Each pass yields one token of the verifier's own after the drafts that it accepts.
        return np.array([tokens / passes - 1, tokens / seconds])

    count = len(results[ROUTED])
    resamples = np.random.default_rng(0).integers(count, size=(2000, count))
    rows = []
    for name, figures in results.items():
        accepted, speed = rates(figures)
        leads = rates(results[ROUTED][resamples]) - rates(figures[resamples])
        ranges = np.percentile(leads, [2.5, 97.5], axis=1).T
        lead = ["" if name == ROUTED else f"{low:+.2f} to {high:+.2f}" for low, high in ranges]
        rows.append([name, f"{accepted:.3f}", lead[0], f"{speed:.1f}", lead[1]])
    print_table(
        f"Assisted generation for {count} prompts, with 95% bootstrap intervals of routing's lead",
        ["Drafter", "Accepted per step", "Lead", "Tokens per CPU second", "Lead"],
        rows,
    )


def main() -> None:
    corpus, held_out = ([row for row in rows if row["topic"] in TOPICS] for rows in split_corpus())
    tokenizer = AutoTokenizer.from_pretrained(VERIFIER)
    streams = {topic: topic_tokens(about(topic, corpus), tokenizer) for topic in TOPICS}
    specialists, generalists = train_drafters(streams, len(tokenizer))
    for model in [*specialists.values(), *generalists.values()]:
        # A fixed length of draft, or the arms would differ in how confident they are as well.
        model.generation_config.num_assistant_tokens = DRAFTED_TOKENS
        model.generation_config.num_assistant_tokens_schedule = "constant"
        model.generation_config.assistant_confidence_threshold = 0.0

    router = build_router(corpus)
    prompts = {prompt: topic for topic in TOPICS for prompt in openings(about(topic, held_out))}
    right = sum(router.route(prompt)[0].name == topic for prompt, topic in prompts.items())
    print(f"Routed {right} of {len(prompts)} prompts to their own topic")

    arms: dict[str, Chooser] = {"none": lambda _: None}
    arms |= {name: lambda _, model=model: model for name, model in generalists.items()}
    arms[ROUTED] = lambda prompt: router.pick(prompt, specialists)
    report(measure(list(prompts), arms))
