"""`pg-curate probe`: how many questions a model answers, beside another model."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import torch
import xxhash

from pg_curate.console import note
from pg_curate.errors import CurateError
from pg_curate.tokens.chats import Chat
from pg_curate.training import ranks
from pg_curate.training.checkpoints import Checkpoints
from pg_curate.training.job import Job
from pg_curate.training.options import ProbeOptions
from pg_curate.training.questions import Question, read_questions
from pg_curate.training.recorder import Loss, Recorder
from pg_curate.training.recording import begin, open_writer, require_stored
from pg_curate.training.rows import Dealt, Row
from pg_curate.training.share import Share
from pg_curate.training.writer import LossWriter

_Z_95 = 1.96


class Reply(NamedTuple):
    """How a model did on one answer. The best of a question's replies sorts first."""

    wrong: bool
    loss: float
    tokens: int


class _Replies(Recorder):
    def __init__(self) -> None:
        super().__init__("probe")
        self.by_row: dict[int, Reply] = {}

    def _store(self, losses: list[Loss]) -> None:
        for _, _, key, _, loss, tokens, _, correct in losses:
            self.by_row[key] = Reply(not correct, loss, tokens)


def probe(options: ProbeOptions) -> str:
    """Ask the models, record their losses if that is wanted, and return a table of the results."""
    if ranks.world_size() > 1:
        raise CurateError("probe runs in one process; start it without torchrun")
    questions = read_questions(options.corpus, options.by)
    if options.losses and any(question.id is None for question in questions):
        raise CurateError(f'--losses needs an "{options.corpus.id_column}" for every question')
    models = list(filter(None, [options.model, options.against]))
    chat = options.chat
    if chat is None:
        states = (Checkpoints(model).read() for model in models)
        if chat := any(state and state.chats for state in states):
            note("asking in a chat, as in training; --no-chat asks in plain text")
    share = Share(map(Dealt, _rows(questions, options.separator, bool(chat))))
    right = []
    with ranks.joined() as device, ExitStack() as stack:
        for model, suffix in zip(models, ("", "_against"), strict=False):
            writer = None
            if options.losses:
                run = f"{options.run}{suffix}"
                writer = stack.enter_context(open_writer(options.corpus, options.losses, run))
            right.append(_ask(replace(options, model=model), device, share, questions, writer))
    return _table(questions, models, right, options.by)


def _rows(questions: Sequence[Question], separator: str | None, chat: bool) -> Iterator[Row]:
    """Yield a row for each right answer, numbered from 0."""
    pairs = ((question.text, answer) for question in questions for answer in question.answers)
    for number, (text, answer) in enumerate(pairs):
        if chat:
            turns = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
            yield Row(number, text, b"", chat=Chat(turns))
        else:
            unspaced = text[-1].isspace() or unicodedata.east_asian_width(text[-1]) in ("W", "F")
            prompt = text + (("" if unspaced else " ") if separator is None else separator)
            yield Row(number, prompt + answer, b"", answer_start=len(prompt))


def _ask(
    options: ProbeOptions,
    device: torch.device,
    share: Share,
    questions: Sequence[Question],
    writer: LossWriter | None,
) -> list[bool]:
    """Return, for each question, whether one of its answers is what the model would say first."""
    job = Job(options, device, share)
    if job.cut_chats:
        raise CurateError("an answer that is cut cannot be judged; raise --max-length")
    with _Replies() as found:
        job.score(found, 0)
    best, first = [], 0
    for question in questions:
        numbers = range(first, first := first + len(question.answers))
        if not (replies := [found.by_row[number] for number in numbers if number in found.by_row]):
            raise CurateError(f"the tokenizer has no token for the answer to {question.text!r:.80}")
        best.append(min(replies))
    right = [not reply.wrong for reply in best]
    if writer:
        step = begin(job, options.corpus, writer, command="probe")
        _, losses, tokens = zip(*best, strict=True)
        asked = ("\n".join([question.text, *question.answers]) for question in questions)
        hashes = [xxhash.xxh3_128_digest(text.encode()) for text in asked]
        ids = [question.id for question in questions]
        writer.write(step, ids, losses, tokens, hashes, correct=right)
        require_stored(writer, f"probed {options.model}")
        note(f'recorded {options.model} as step {step} of run "{writer.run}"')
    return right


def paired_interval(gained: int, lost: int, questions: int) -> tuple[float, float]:
    """Return a 95% interval for the difference of two shares of the same questions.

    It is Wald's, after adding a half to each of the four outcomes (Agresti and Min, 2005).
    """
    total = questions + 2
    difference = (gained - lost) / total
    margin = _Z_95 * math.sqrt(((gained + lost + 1) / total - difference**2) / total)
    return max(difference - margin, -1), min(difference + margin, 1)


def _line(questions: Sequence[Question], right: list[list[bool]], members: list[int]) -> list[str]:
    total = len(members)
    commonest = max(Counter(a for i in members for a in questions[i].answers).values())
    counts = [sum(each[i] for i in members) for each in right]
    cells = [f"{total:,}", *(f"{count / total:.1%}" for count in (*counts, commonest))]
    if len(right) == 2:
        changes = Counter(right[0][i] - right[1][i] for i in members)
        low, high = paired_interval(changes[1], changes[-1], total)
        cells += [f"{(counts[0] - counts[1]) / total:+.1%}", f"{low:+.1%} to {high:+.1%}"]
    return cells


def _table(
    questions: Sequence[Question], models: list[str], right: list[list[bool]], by: str | None
) -> str:
    groups = defaultdict(list)
    for number, question in enumerate(questions if by else ()):
        groups["(none)" if question.group is None else question.group].append(number)
    named = [*sorted(groups.items()), ("all", list(range(len(questions))))]
    header = [by or "", "questions", *models, "commonest answer"]
    header += ["difference", "95% interval"] if len(models) == 2 else []
    lines = [header, *([name, *_line(questions, right, members)] for name, members in named)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in lines
    )
