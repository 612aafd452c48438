"""Hugging Face's Trainer, recording losses and pruning as it goes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase, Trainer, TrainerCallback

from pg_curate.errors import CurateError
from pg_curate.training import models, ranks
from pg_curate.training.batch import Collator
from pg_curate.training.dataset import CorpusDataset
from pg_curate.training.network import IGNORE
from pg_curate.training.rows import Row
from pg_curate.training.selector import OnlineSelector
from pg_curate.training.writer import LossWriter

_log = logging.getLogger("pg_curate")


class CurateTrainer(Trainer):
    """A Trainer for a `CorpusDataset`, which `processing_class` tokenizes.

    `loss_writer` gets the loss of each row or fact that is trained on. `selector` prunes within
    each batch, by giving no weight to what it rejects. The other arguments are Trainer's.
    """

    def __init__(
        self,
        *args: Any,
        loss_writer: LossWriter | None = None,
        selector: OnlineSelector | None = None,
        max_length: int | None = None,
        pack: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        tokenizer = self.processing_class
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise CurateError("CurateTrainer needs the tokenizer as processing_class")
        if self.compute_loss_func or self.label_smoother:
            raise CurateError("CurateTrainer takes no compute_loss_func and no label smoothing")
        if pack:
            with self.accelerator.autocast():
                models.check_packing(self.model, tokenizer)
        self.loss_writer = loss_writer
        self.selector = selector
        corpus = self.train_dataset
        while isinstance(corpus, torch.utils.data.Subset):
            corpus = corpus.dataset
        if not isinstance(corpus, CorpusDataset):
            raise CurateError("CurateTrainer needs a CorpusDataset, or a Subset, as train_dataset")
        collate = Collator(tokenizer, max_length, facts=corpus.facts, pack=pack, model=self.model)
        self.data_collator = _Collate(collate, self.data_collator)
        # With this, Trainer counts the tokens of a whole step and leaves the scaling to the loss.
        self.model_accepts_loss_kwargs = True
        self._steps = _Steps(loss_writer, selector)
        self.add_callback(self._steps)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: torch.Tensor | int | None = None,
    ) -> Any:
        if "batch" not in inputs:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        batch = inputs["batch"].to(self.args.device)
        with self.accelerator.autocast():
            losses = batch.token_losses(model)
        if model.training and self.loss_writer:
            self.loss_writer.record(self._steps.first + self.state.global_step, batch, losses)
        loss = batch.loss(losses, self.selector if model.training else None)
        if num_items_in_batch is not None:
            # The batch's share of the step, which gradient accumulation and ranks divide.
            step_tokens = torch.as_tensor(num_items_in_batch).flatten()[0].clamp(min=1)
            loss = loss * (batch.labels != IGNORE).sum() / step_tokens
            if self.args.average_tokens_across_devices:
                loss = loss * self.accelerator.num_processes
        return (loss, {}) if return_outputs else loss


@dataclass
class _Collate:
    """Collates rows, and leaves any other dataset, such as one for evaluation, to `other`."""

    rows: Collator
    other: Any

    def __call__(self, items: Sequence[Any]) -> Any:
        if not isinstance(items[0], Row):
            return self.other(items)
        batch = self.rows(items)
        return {**batch.inputs, "labels": batch.labels, "batch": batch}


@dataclass(eq=False)
class _Steps(TrainerCallback):
    """Keeps the losses and the selector in step with Trainer's checkpoints."""

    writer: LossWriter | None
    selector: OnlineSelector | None
    first: int = 0
    """What is added to Trainer's steps, if the run had losses before."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if not self.writer:
            return
        # Trainer saves this dictionary in each checkpoint, and restores it on resuming.
        saved = state.stateful_callbacks
        if state.global_step:
            self.first = saved.get("pg_curate", {}).get("first_step", 0)
            self.writer.rewind(self.first + state.global_step)
            ranks.gather(None)
            return
        self.first = self.writer.begin(given["model"], given["processing_class"], seed=args.seed)
        saved["pg_curate"] = {"first_step": self.first}
        if self.first and ranks.rank() == 0:
            _log.warning('run "%s" has losses; going on from step %d', self.writer.run, self.first)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.selector:
            self.selector.start_step(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # on_save comes too late: a checkpoint must not exist before its losses do.
        if self.writer and (control.should_save or control.should_evaluate):
            self.writer.flush()
            ranks.gather(None)

    on_epoch_end = on_step_end

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.writer:
            self.writer.flush()
