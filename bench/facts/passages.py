"""Wikipedia passages without their markup, cut into sequences, and the tokens of their facts."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import Tensor

from bench.common import read_rows
from pg_curate.training.facts import Span, marked_spans, strip_markup

VOCABULARY, CONTEXT = 640, 64
START = 0
# The passages of odd id are dealt to the three reported seeds.
PARTS = 3


@dataclass(frozen=True)
class Passage:
    text: str
    labelled: list[Span]


@functools.cache
def passages(parity: int) -> list[Passage]:
    """The even ids tuned the rule of find_facts. The odd ones tuned nothing."""
    marked = [row["annotated_text"] for row in read_rows("facts/lmlm") if row["id"] % 2 == parity]
    return [Passage(*strip_markup(text, marked_spans(text))) for text in marked]


def passages_of(seed: int) -> list[Passage]:
    """Seed 0 chooses settings, on even ids. Each other seed has its own part of the odd ones."""
    return passages(0)[::PARTS] if seed == 0 else passages(1)[seed % PARTS :: PARTS]


def other_passages() -> list[Passage]:
    """Passages that no seed trains on."""
    return passages(0)[1::PARTS]


def train_tokenizer(texts: Sequence[str]) -> Tokenizer:
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<start>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(texts, trainer)
    return bpe


@functools.cache
def tokenizer() -> Tokenizer:
    return train_tokenizer([passage.text for passage in passages(0)])


@dataclass(frozen=True)
class Facts:
    """Spans with the passage of each, and for each predicted token the index of its span, or -1."""

    ids: list[int]
    spans: list[Span]
    of_token: Tensor

    def sums(self, values: Tensor) -> Tensor:
        """Add up a value of each token for each span."""
        totals = values.new_zeros(len(self.spans) + 1)
        return totals.index_add(0, self.of_token.flatten() + 1, values.flatten())[1:]


class Sequences:
    """As in `pg-curate train`, each sequence of a long text starts with the last token before."""

    def __init__(self, texts: Sequence[str], bpe: Tokenizer) -> None:
        encoded = [bpe.encode(text) for text in texts]
        self.offsets = [np.array(encoding.offsets) for encoding in encoded]
        pieces = [
            torch.tensor([START, *encoding.ids][at : at + CONTEXT + 1])
            for encoding in encoded
            for at in range(0, len(encoding), CONTEXT)
        ]
        self.tokens = torch.nn.utils.rnn.pad_sequence(pieces, batch_first=True, padding_value=START)
        self.real = self.tokens[:, 1:] != START

    def facts(self, spans: Sequence[Sequence[Span]]) -> Facts:
        """Find the tokens of each text's spans."""
        ids, listed, of_token = [], [], []
        for key, (offsets, own) in enumerate(zip(self.offsets, spans, strict=True)):
            indexes = np.full(len(offsets), -1)
            for start, end in own:
                indexes[(offsets[:, 0] < end) & (start < offsets[:, 1])] = len(listed)
                ids.append(key)
                listed.append((start, end))
            of_token.append(torch.from_numpy(indexes))
        padded = torch.full(self.real.shape, -1).masked_scatter(self.real, torch.cat(of_token))
        return Facts(ids, listed, padded)
