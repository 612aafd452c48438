"""A PyTorch dataset over a relation or exported files."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

import xxhash
from torch.utils.data import DataLoader, Dataset

from pg_curate.errors import CurateError
from pg_curate.training import ranks, sources
from pg_curate.training.facts import Span, listed_spans, marked_spans
from pg_curate.training.spool import Spool

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Key = int | str | UUID


class Row(NamedTuple):
    """One document. Its spans count code points of `text`, which still has its markup."""

    id: Key
    text: str
    text_hash: bytes
    spans: Sequence[Span] = ()
    masked_spans: Sequence[Span] = ()


class CorpusDataset(Dataset[Row]):
    """The rows of a corpus that have text, as of the moment that the dataset is made.

    The rows are read once, on one snapshot, into a temporary file. Training then holds no lock,
    connection or transaction, and neither a refresh nor an outage can disturb it.

    `corpus` is a relation, or one or more files. Facts come from `spans_column` or else from
    markup. If there are any, losses are per fact, unless `facts` is False. With `shard`, each
    rank keeps a different share of the rows, which takes the place of a DistributedSampler.
    """

    def __init__(
        self,
        corpus: sources.Name | Sequence[sources.Name],
        *,
        dsn: str | None = None,
        id_column: str = "id",
        text_column: str = "text",
        spans_column: str | None = None,
        facts: bool | None = None,
        shard: bool = False,
    ) -> None:
        columns = id_column, text_column, spans_column
        if isinstance(corpus, str) and not sources.is_file(corpus):
            fields = sources.read_relation(dsn, corpus, *columns)
        else:
            many = isinstance(corpus, Sequence) and not isinstance(corpus, str)
            names: Any = corpus if many else [corpus]
            fields = sources.read_files(names, *columns)
        self.rows_with_facts = 0
        """In all shards together."""
        self.total = 0
        """The rows of all shards together."""
        rows = (
            _row(*each, listed=spans_column is not None, facts=facts is not False)
            for each in fields
            if each[1] not in (None, "")
        )
        self._rows = Spool(
            self._share(rows, *((ranks.rank(), ranks.world_size()) if shard else ()))
        )
        self.facts = self.rows_with_facts > 0
        """Whether losses are per fact, not per row. All ranks agree."""
        if facts and not self.facts:
            raise CurateError("the corpus has no facts: mark them, or name a column of spans")

    def _share(self, rows: Iterable[Row], shard: int = 0, shards: int = 1) -> Iterator[Row]:
        for row in rows:
            if self.total % shards == shard:
                yield row
            self.rows_with_facts += bool(row.spans)
            self.total += 1

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Row:
        return self._rows[index]

    def longest_first(self) -> list[int]:
        """Return the order of rows that needs least padding."""
        return sorted(range(len(self)), key=self._rows.size, reverse=True)

    def loader(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        max_length: int | None = None,
        *,
        pack: bool = False,
        **options: Any,
    ) -> DataLoader[Row]:
        """Return a DataLoader of `Batch`es. `options`, such as `batch_size`, are DataLoader's."""
        from pg_curate.training.batch import Collator

        collate = Collator(tokenizer, max_length, facts=self.facts, pack=pack)
        return DataLoader(self, collate_fn=collate, **options)


def _row(key: Any, text: Any, spans: Any, masked: Any, *, listed: bool, facts: bool) -> Row:
    if not isinstance(key, Key):
        raise CurateError(f"an id must be an integer, text or a UUID, not {key!r:.80}")
    try:
        if not isinstance(text, str):
            raise ValueError(f"its text is of type {type(text).__name__}")
        row = Row(key, text, xxhash.xxh3_128_digest(text.encode()))
        if not facts:
            return row
        spans = listed_spans(spans, len(text)) if listed else marked_spans(text)
        if masked and not spans:
            raise ValueError("it has masked spans but no facts; name the column that lists them")
        return row._replace(spans=spans, masked_spans=listed_spans(masked, len(text)))
    except ValueError as error:
        is_markup = isinstance(text, str) and not listed
        advice = "; --no-facts, or facts=False, takes markup for plain text" * is_markup
        raise CurateError(f"row {key}: {error}{advice}") from None
