"""A model on this rank's device, and its scoring pass over the rank's rows."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pg_curate.console import counted, note, progress
from pg_curate.training import models, ranks
from pg_curate.training.batch import Batch
from pg_curate.training.collator import Collator, Survey
from pg_curate.training.options import ModelOptions
from pg_curate.training.recorder import Recorder
from pg_curate.training.share import Indices, Share
from pg_curate.training.stream import Batcher


@dataclass(frozen=True)
class Scored:
    """The totals of a scoring pass."""

    noun: str
    records: int
    tokens: int
    loss: float
    answers: int
    """The records that can be right or wrong."""
    correct: int

    def __str__(self) -> str:
        return counted(self.records, self.noun)

    @property
    def details(self) -> str:
        line = f"{counted(self.tokens, 'token')}, at a loss of {self.loss / (self.tokens or 1):.3f}"
        return f"{line}; {self.correct:,} right" if self.answers else line


class Job:
    """One rank's share of a corpus, and the model to run on it."""

    def __init__(
        self,
        options: ModelOptions,
        device: torch.device,
        share: Share,
        *,
        facts: bool = False,
        trains: bool = False,
        saved: Path | None = None,
    ) -> None:
        self.options = options
        self.device = device
        self.precision = models.precision_on(device, options.precision)
        if device.type == "cuda":
            # The float32 head then runs on tensor cores, in TF32, which holds any bf16 exactly.
            torch.set_float32_matmul_precision(
                "high" if self.precision.itemsize == 2 else "highest"
            )
        self.share, self.facts = share, facts
        # All ranks must start a new model alike.
        torch.manual_seed(options.seed)
        name = str(saved or options.model)
        self.model = models.load_model(
            name,
            self.precision,
            trains=trains,
            from_scratch=options.from_scratch and not saved,
            lora_rank=options.lora_rank,
        )
        self.model.to(device).eval()
        self.tokenizer = models.load_tokenizer(name if saved else options.tokenizer or name)
        if options.pack:
            with self.autocast():
                models.check_packing(self.model, self.tokenizer)
        collate = Collator(
            self.tokenizer,
            options.max_length,
            facts=self.facts,
            pack=options.pack,
            model=self.model,
        )
        self.batcher = Batcher(collate, options.batch_size, options.batch_tokens)
        self.cut_chats = self.check_chats(share)

    def check_chats(self, share: Share) -> int:
        """Fail on a bad chat, and count those that are cut. All ranks must call this together."""
        collate = self.batcher.collate
        rows = (share.rows[index] for index in np.flatnonzero(share.own))
        found = ranks.gather(collate.survey(rows if share.chats else ()))
        survey = Survey(*map(sum, zip(*found, strict=True)))
        if warning := survey.warning(collate.max_length):
            announce(f"warning: {warning}")
        return survey.cut

    def autocast(self) -> Any:
        return models.autocast(self.device, self.precision)

    def measure(self, batch: Batch) -> Tensor:
        """Return a batch's token losses, without dropout or gradients."""
        if self.model.training:
            self.model.eval()
        with torch.no_grad(), self.autocast():
            return batch.token_losses(self.model)

    def batches(self, label: str, share: Share, indices: Indices) -> Iterator[Batch]:
        """Yield the rows at `indices` in the order that is fastest, with a progress bar."""
        order = indices[share.longest_first(indices)]
        batches = self.batcher.batches(enumerate(share.rows[index] for index in order))
        with closing(batches), first_rank_bar(label, len(order), "rows") as bar:
            for drawn in batches:
                yield drawn.batch
                bar.update(len(drawn.rows))

    def score(self, writer: Recorder, step: int, indices: Indices | None = None) -> Scored:
        """Record a loss for each row or fact at `indices`, or of the whole corpus, and sum it up.

        All ranks must call this together.
        """
        counts = np.zeros(3, np.int64)
        loss, right = torch.zeros(2, dtype=torch.float64, device=self.device)
        indices = np.flatnonzero(self.share.own) if indices is None else indices
        for batch in self.batches("scoring", self.share, indices):
            if batch.ids:
                batch = batch.for_scoring().to(self.device)
                losses = self.measure(batch)
                writer.record(step, batch, losses)
                counts += len(batch.ids), sum(batch.tokens), sum(batch.answers)
                loss += losses.sum(dtype=torch.float64)
                if (correct := batch.correct()) is not None:
                    right += (correct > 0).sum()
        totals = np.sum(ranks.gather([*counts, right.item(), loss.item()]), axis=0)
        records, tokens, answers, right_answers = map(int, totals[:4])
        noun = "fact" if self.facts else "answer" if 0 < answers == records else "row"
        return Scored(noun, records, tokens, totals[4], answers, right_answers)


def announce(message: str) -> None:
    if ranks.rank() == 0:
        note(message)


def first_rank_bar(label: str, total: int, unit: str) -> Any:
    bar = progress(label, total, unit)
    if ranks.rank() > 0:
        bar.close()
    return bar
