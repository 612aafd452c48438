"""Hugging Face's Trainer and its subclasses, with the losses, masks and weights of a corpus."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.utils.data import Subset
from transformers import PreTrainedTokenizerBase, Trainer, TrainerCallback

from pg_curate.errors import CurateError
from pg_curate.training import models, network, ranks, sft
from pg_curate.training.collator import Collator
from pg_curate.training.dataset import CorpusDataset, is_opened
from pg_curate.training.encoding import Encoded
from pg_curate.training.labelled import LabelledDataset
from pg_curate.training.records import FOUND_FACTS
from pg_curate.training.rows import Row
from pg_curate.training.selector import OnlineSelector
from pg_curate.training.writer import LossWriter

if TYPE_CHECKING:
    _Base = Trainer
else:
    _Base = object

_log = logging.getLogger("pg_curate")


class CurateMixin(_Base):
    """Goes before a subclass of Trainer, as in `class Mine(CurateMixin, SFTTrainer)`.

    `train_dataset` is a `CorpusDataset`, or an export that `datasets` has opened. `loss_writer`
    gets the loss of each row or fact that is trained on, and with `final_score` the final model's
    loss on all of them. `selector` prunes within each batch, by giving no weight to what it
    rejects. The other arguments are the trainer's.
    """

    def __init__(
        self,
        *args: Any,
        loss_writer: LossWriter | None = None,
        selector: OnlineSelector | None = None,
        max_length: int | None = None,
        pack: bool = False,
        final_score: bool = True,
        **kwargs: Any,
    ) -> None:
        if sft.is_trl(self):
            sft.initialize(self, super().__init__, args, kwargs)
            max_length = max_length or sft.max_length(self)
            pack = pack or sft.packs(self)
        else:
            super().__init__(*args, **kwargs)
        if not isinstance(self.processing_class, PreTrainedTokenizerBase):
            raise CurateError(f"{type(self).__name__} needs the tokenizer as processing_class")
        if self.compute_loss_func or self.label_smoother:
            raise CurateError(
                f"{type(self).__name__} takes no compute_loss_func and no label smoothing"
            )
        self.loss_writer, self.selector, self.final_score = loss_writer, selector, final_score
        self._collator = Collator(self.processing_class, max_length, pack=pack, model=self.model)
        if pack:
            with self.accelerator.autocast():
                models.check_packing(self.model, self._collator.tokenizer)
        self.train_dataset = self._as_rows(self.train_dataset)
        self._use_facts_of(self.train_dataset, loss_writer is not None)
        self.data_collator = _Collate(self._collator, self.data_collator)
        # With this, Trainer leaves the scaling of a step's batches to the loss.
        self.model_accepts_loss_kwargs = True
        self._steps = _Steps(loss_writer, selector)
        self.add_callback(self._steps)

    def _as_rows(self, dataset: Any) -> Any:
        """Read an export that `datasets` has opened, and leave any other dataset as it is."""
        if not is_opened(dataset):
            return dataset
        columns = set(next(iter(dataset), ()))
        if {"input_ids", "labels"} <= columns:
            return LabelledDataset(dataset, self._collator.encoder)
        text_column = getattr(self.args, "dataset_text_field", "text")
        return CorpusDataset(dataset, text_column=text_column, find_facts=FOUND_FACTS in columns)

    def _use_facts_of(self, dataset: Any, records: bool) -> None:
        while isinstance(dataset, Subset):
            dataset = dataset.dataset
        if isinstance(dataset, CorpusDataset):
            self._collator.encoder.facts = dataset.facts
            dataset.check_chats(self._collator)
        elif not isinstance(dataset, LabelledDataset):
            raise CurateError(
                f"{type(self).__name__} needs a CorpusDataset, or an export that datasets has "
                "opened, as train_dataset"
            )
        elif records and not dataset.has_ids:
            raise CurateError('recording losses needs an "id" for each row of the dataset')

    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        """TRL would tokenize these rows without their masks and weights."""
        if not is_opened(dataset) or _is_export(dataset):
            return dataset
        return super()._prepare_dataset(dataset, *args, **kwargs)  # type: ignore[misc]

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]  # type: ignore[index]
        return super().get_eval_dataloader(
            self._as_rows(dataset) if _is_export(dataset) else eval_dataset
        )

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Any]:
        """Count a step's tokens by their weights, so that these hold across its batches."""
        samples, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        weight = torch.zeros(1, device=device)
        for sample in samples:
            weight += sample["weight"].to(device)
        if self.args.average_tokens_across_devices and self.args.world_size > 1:
            weight = self.accelerator.gather(weight).mean()
        return samples, weight.sum()

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        if "batch" not in inputs:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        batch = inputs["batch"].to(self.args.device)
        writer = self.loss_writer if model.training else None
        with self.accelerator.autocast():
            losses = batch.token_losses(model, choices=bool(writer), **sft.model_arguments(self))
        if writer:
            writer.record(self._steps.first + self.state.global_step, batch, losses)
        loss = batch.loss(losses, self.selector if model.training else None)
        if model.training and num_items_in_batch is not None:
            # The batch's share of the step, which gradient accumulation and ranks divide.
            loss = loss * inputs["weight"] / torch.as_tensor(num_items_in_batch).clamp(min=1e-6)
        return (loss, {}) if return_outputs else loss

    def train(self, *args: Any, **kwargs: Any) -> Any:
        result = super().train(*args, **kwargs)
        if self.loss_writer and self.final_score:
            self._score(self.loss_writer, self._steps.first + self.state.global_step)
        return result

    def _score(self, writer: LossWriter, step: int) -> None:
        """Record this model's loss on every row. Those of training come from many models."""
        data: Any = self.train_dataset
        model: Any = self.model
        order = data.each_once() if isinstance(data, CorpusDataset) else range(len(data))
        size = self.args.per_device_eval_batch_size * ranks.world_size()
        with network.evaluating(model), torch.no_grad(), self.accelerator.autocast():
            for first in range(0, len(order), size):
                own = order[first : first + size][ranks.rank() :: ranks.world_size()]
                # A rank without rows runs the model too, since a sharded one needs all ranks.
                inputs: Any = self.data_collator([data[index] for index in own or order[-1:]])
                batch = inputs["batch"].for_scoring().to(self.args.device)
                losses = batch.token_losses(model)
                if own:
                    writer.record(step, batch, losses)
        writer.flush()
        ranks.gather(None)


class CurateTrainer(CurateMixin, Trainer):
    """Hugging Face's Trainer with `CurateMixin`."""


def _is_export(dataset: Any) -> bool:
    return is_opened(dataset) and "text_hash" in (dataset.column_names or ())


@dataclass
class _Collate:
    """Collates rows, and leaves any other dataset, such as one for evaluation, to `other`."""

    rows: Collator
    other: Any

    def __call__(self, items: Sequence[Any]) -> Any:
        if isinstance(items[0], Row):
            items = self.rows.encode(items)
        if not isinstance(items[0], Encoded):
            return self.other(items)
        batch = self.rows.assemble(items)
        weight = batch.weights().sum()
        return {**batch.inputs, "labels": batch.labels, "batch": batch, "weight": weight}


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
