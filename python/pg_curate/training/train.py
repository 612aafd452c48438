"""`pg-curate train`: what comes before and after its loop."""

from contextlib import closing
from dataclasses import replace

import torch

from pg_curate.console import counted
from pg_curate.errors import CurateError
from pg_curate.training import ranks, sources
from pg_curate.training.checkpoints import Checkpoints, State
from pg_curate.training.job import Job, announce
from pg_curate.training.loop import Training
from pg_curate.training.options import TrainOptions
from pg_curate.training.recording import begin, destination, open_writer, require_stored
from pg_curate.training.rounds import Rounds, check_focus, check_rounds
from pg_curate.training.score import has_facts, read_share
from pg_curate.training.share import Share
from pg_curate.training.watching import Watcher
from pg_curate.training.writer import LossWriter


def train(options: TrainOptions) -> None:
    with ranks.joined() as device:
        saves = Checkpoints(options.save)
        state = ranks.on_first(saves.read)
        if state:
            options, stored = options.resuming(state.settings)
            saves.require_same(stored, _settings(options))
        else:
            ranks.on_first(saves.require_unused)
            if options.rounds:
                check_rounds(options)
        job = _job(options, device, state)
        with (
            closing(Watcher(job, options, _held_out(job, options))) as watcher,
            open_writer(options.corpus, options.losses, options.run, options.save) as writer,
        ):
            if state is None:
                state = _begin(job, options, writer)
            elif state.step < options.steps or not state.finished:
                announce(f"resuming from step {state.step}")
                writer.rewind(state.first_step + state.step)
                ranks.gather(None)
            rounds = Rounds(options, writer) if options.rounds else None
            Training(job, options, writer, state, rounds).run(watcher)
            ranks.on_first(lambda: _publish(job, options.save))
            if not state.finished:
                _finish(job, options, writer, state)
            done = f"saved the model in {options.save} after {counted(state.step, 'step')}"
            done += f" and {counted(state.tokens, 'token')}" if state.tokens else ""
            require_stored(writer, done)
        announce(f'{done}; the losses of run "{options.run}" are in {destination(writer)}')


def _settings(options: TrainOptions) -> dict[str, object]:
    return options.settings() | {"ranks": ranks.world_size()}


def _job(options: TrainOptions, device: torch.device, state: State | None) -> Job:
    corpus = options.corpus
    ranks.on_first(lambda: sources.require_fresh(corpus, options.allow_changed))
    share = read_share(corpus)
    if not all(ranks.gather(len(share.rows))):
        raise CurateError(f"{corpus} has too few rows for {ranks.world_size()} ranks")
    facts = has_facts(corpus, share, prunes=options.prune != "off" and state is None)
    saved = Checkpoints(options.save).path(state) if state and state.step else None
    return Job(options, device, share, facts=facts, trains=True, saved=saved)


def _held_out(job: Job, options: TrainOptions) -> Share | None:
    """Read the text of --eval, whose every token counts unless it is a chat."""
    if not options.eval:
        return None
    plain = replace(options.corpus, find_facts=False, spans_column=None, answer_after=None)
    chat = None if plain.chat is True else plain.chat
    share = read_share(replace(plain, names=options.eval, facts=False, chat=chat))
    job.check_chats(share)
    return share


def _begin(job: Job, options: TrainOptions, writer: LossWriter) -> State:
    if options.prune == "focus":
        check_focus(job, options)
    settings = options.pruning() | {"prune": options.prune, "lora_rank": options.lora_rank}
    first_step = begin(job, options.corpus, writer, None, command="train", **settings)
    state = State(_settings(options), first_step, [0] * ranks.world_size())
    state.chats = any(ranks.gather(job.share.chats))
    ranks.on_first(lambda: Checkpoints(options.save).commit(state))
    return state


def _publish(job: Job, folder: str) -> None:
    job.model.save_pretrained(folder)
    job.tokenizer.save_pretrained(folder)


def _finish(job: Job, options: TrainOptions, writer: LossWriter, state: State) -> None:
    """Score the final model, whose losses are the ones that say what the run has learned."""
    if options.final_score:
        step = state.first_step + state.step
        scored = job.score(writer, step)
        writer.flush()
        announce(f"scored {scored} with the final model, as step {step}: {scored.details}")
    state.finished = True
    ranks.on_first(lambda: Checkpoints(options.save).commit(state))
