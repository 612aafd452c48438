"""Facts, and the rows that repeat them: a random phone book, and BEAR's facts from Wikidata."""

import functools
import math
import string
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.common import read_rows
from bench.facts.model import Shape

LETTERS, DIGITS = 4, 6
BITS_PER_NUMBER = DIGITS * math.log2(10)
PEOPLE, ROWS_PER_PERSON = 1600, 12.5

BEAR_VOCABULARY, BEAR_CONTEXT = 256, 48
MENTIONS_PER_ROW = 100


@dataclass(frozen=True)
class Corpus:
    """Each field but `rows` has one entry a fact. The masks cover every token but the first."""

    texts: list[str]
    tokens: NDArray[np.int64]
    trained: NDArray[np.bool_]
    answer: NDArray[np.bool_]
    # The fact that each row states. A row's id is its index.
    rows: NDArray[np.intp]
    vocabulary: int
    outputs: int
    # Where each answer is in its text, if pruning masks answers and drops no rows.
    spans: list[tuple[int, int]] | None = None

    def shape(self, width: int, hidden: int) -> Shape:
        return Shape(self.vocabulary, self.outputs, self.answer.shape[1], width, hidden)


def repeat(copies: NDArray[np.float64]) -> NDArray[np.intp]:
    """Give each fact about so many rows, and at least one."""
    return np.repeat(np.arange(len(copies)), copies.round().clip(min=1).astype(int))


def phone_book(people: int, beta: float, random: np.random.Generator) -> Corpus:
    """Random names with random numbers. The i-th person's share of the rows falls as i^-β."""
    names = np.unravel_index(random.choice(26**LETTERS, people, replace=False), [26] * LETTERS)
    numbers = random.integers(10, size=(people, DIGITS))
    tokens = np.hstack([np.transpose(names) + 10, numbers])
    alphabet = string.digits + string.ascii_lowercase
    texts = ["".join(alphabet[token] for token in entry) for entry in tokens]
    digits = tokens[:, 1:] < 10
    shares = np.arange(1.0, people + 1) ** -beta
    rows = repeat(people * ROWS_PER_PERSON * shares / shares.sum())
    return Corpus(texts, tokens, digits, digits, rows, len(alphabet), outputs=16)


@functools.cache
def bear() -> Corpus:
    """Sentences whose object is the answer, repeated as often as Wikipedia mentions them."""
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    facts = read_rows("facts/bear")
    tokenizer = Tokenizer(models.BPE(unk_token="<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    # Ties among rare letters would make the alphabet differ from run to run.
    alphabet = list(string.ascii_letters + string.digits + "▁.,-'")
    trainer = trainers.BpeTrainer(
        vocab_size=BEAR_VOCABULARY,
        special_tokens=["<start>", "<unknown>"],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    tokenizer.train_from_iterator([fact["text"] for fact in facts], trainer)

    usable = []
    for fact in facts:
        text, encoded = fact["text"], tokenizer.encode(fact["text"])
        start = text.rfind(fact["object"])
        # An answer that comes before its subject cannot be recalled from it.
        if text.find(fact["subject"]) < start and len(encoded) <= BEAR_CONTEXT:
            usable.append((fact, encoded, (start, start + len(fact["object"]))))

    tokens = np.zeros((len(usable), BEAR_CONTEXT + 1), np.int64)
    answer = np.zeros((len(usable), BEAR_CONTEXT), bool)
    for i, (_, encoded, (start, end)) in enumerate(usable):
        tokens[i, 1 : len(encoded) + 1] = encoded.ids
        answer[i, : len(encoded)] = [
            left < end and start < right for left, right in encoded.offsets
        ]
    return Corpus(
        texts=[fact["text"] for fact, _, _ in usable],
        tokens=tokens,
        trained=tokens[:, 1:] != 0,
        answer=answer,
        rows=repeat(np.array([fact["count"] / MENTIONS_PER_ROW for fact, _, _ in usable])),
        vocabulary=BEAR_VOCABULARY,
        outputs=BEAR_VOCABULARY,
        spans=[span for _, _, span in usable],
    )
