"""Choosing a domain for a prompt, as curate.route does, without a database at hand."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, get_args

import msgspec
from psycopg import sql

from pg_curate import database
from pg_curate.errors import CurateError
from pg_curate.words import check_tokenizer, words

Smoothing = Literal["pooled", "floor"]
Model = TypeVar("Model")

FORMAT = 1
_OWN_WEIGHT = 0.7
_POOLED_WEIGHT = 0.3


class Route(NamedTuple):
    """One row of curate.route."""

    name: str
    uce: float
    margin: float | None
    """The lead in bits over the next domain. The last has none."""


class _Unigram(msgspec.Struct):
    tokenizer: str
    counts: dict[str, int]


class _Saved(msgspec.Struct):
    """Later releases may add fields to a format. Any other change needs a new number."""

    format: int
    tokenizer: str
    domains: dict[str, dict[str, int]]


class Router:
    """Ranks domains by their UCE on a prompt, and picks the draft model of the best.

    >>> router = Router.from_database("domains")
    >>> model.generate(**inputs, assistant_model=router.pick(prompt, drafters))
    """

    def __init__(
        self, domains: Mapping[str, Mapping[str, int]], tokenizer: str = "standard"
    ) -> None:
        """Take each domain's word counts, and the name of the tokenizer that made them."""
        check_tokenizer(tokenizer)
        if not domains:
            raise CurateError("a router needs at least one domain")
        for name, counts in domains.items():
            if not counts:
                raise CurateError(f'domain "{name}" has no words')
            if min(counts.values()) < 1:
                raise CurateError(f'domain "{name}" has a count below 1')
        self.tokenizer = tokenizer
        self._counts = {name: dict(domains[name]) for name in sorted(domains)}
        self._totals = {name: sum(counts.values()) for name, counts in self._counts.items()}

    @classmethod
    def from_database(cls, domains: str, *, dsn: str | None = None) -> "Router":
        """Read a relation with the columns `name` and `words`, connecting as psql does."""
        with database.connect(dsn) as conn:
            database.require_extension(conn)
            relation = database.resolve(conn, domains)
            relation.require("name", "words")
            if relation.columns["words"] not in ("curate.unigram", "unigram"):
                raise CurateError(f"{relation.label}.words must have the type curate.unigram")
            query = sql.SQL("SELECT name::text, words FROM {} WHERE words IS NOT NULL")
            rows = conn.execute(query.format(relation.identifier)).fetchall()
        unigrams: dict[str, _Unigram] = {}
        for name, text in rows:
            if name is None:
                raise CurateError(f"{relation.label} has a NULL name, which no drafter can go by")
            if name in unigrams:
                raise CurateError(f'{relation.label} has the domain "{name}" more than once')
            unigrams[name] = msgspec.json.decode(text, type=_Unigram)
        tokenizers = sorted({unigram.tokenizer for unigram in unigrams.values()})
        if len(tokenizers) > 1:
            raise CurateError(f"{relation.label} mixes the tokenizers {' and '.join(tokenizers)}")
        return cls({name: unigram.counts for name, unigram in unigrams.items()}, *tokenizers)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Router":
        """Read a file that `save` wrote."""
        try:
            fields = msgspec.json.decode(Path(path).read_bytes(), type=dict)
            if (number := fields.get("format", FORMAT)) != FORMAT:
                raise CurateError(f"{path} has format {number}; upgrade pg_curate to read it")
            saved = msgspec.convert(fields, _Saved)
        except (msgspec.MsgspecError, UnicodeDecodeError) as error:
            raise CurateError(f"{path} is not a saved router: {error}") from None
        return cls(saved.domains, saved.tokenizer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the counts as JSON. A reader of `path` sees the old file or the new one, whole."""
        saved = _Saved(FORMAT, self.tokenizer, self._counts)
        partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            partial.write_bytes(msgspec.json.encode(saved, order="deterministic") + b"\n")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @property
    def names(self) -> list[str]:
        """The domains, in byte order."""
        return list(self._counts)

    def route(self, prompt: str, smoothing: Smoothing = "pooled") -> list[Route]:
        """Rank the domains, best first. The list is empty if none knows a word of the prompt."""
        if smoothing not in get_args(Smoothing):
            raise CurateError(f'smoothing must be "pooled" or "floor", not "{smoothing}"')
        target = Counter(words(prompt, self.tokenizer))
        pooled = self._pooled_shares(target)
        if not pooled:
            return []
        if smoothing == "pooled":
            shares = {name: self._smoothed_shares(name, pooled) for name in self._counts}
        else:
            shares = {name: self._floored_shares(name, target) for name in self._counts}
        # Python orders strings by code point, which is the byte order of UTF-8.
        ranked = sorted((_cross_entropy(target, shares[name]), name) for name in shares)
        following = [*(uce for uce, _ in ranked[1:]), None]
        return [
            Route(name, uce, None if next_uce is None else next_uce - uce)
            for (uce, name), next_uce in zip(ranked, following, strict=True)
        ]

    def pick(
        self,
        prompt: str,
        drafters: Mapping[str, Model],
        default: Model | None = None,
        *,
        smoothing: Smoothing = "pooled",
        min_margin: float = 0.0,
    ) -> Model | None:
        """Return the draft model of the prompt's best domain, for `assistant_model=`.

        The answer is `default` if no domain knows the prompt's words, if the best has no entry in
        `drafters`, or if it leads by less than `min_margin` bits. Hugging Face takes None to mean
        generation without a drafter.
        """
        if unknown := sorted(drafters.keys() - self._counts.keys()):
            domains = ", ".join(self.names)
            raise CurateError(f'there is no domain "{unknown[0]}"; the domains are {domains}')
        routes = self.route(prompt, smoothing)
        if not routes or (routes[0].margin is not None and routes[0].margin < min_margin):
            return default
        return drafters.get(routes[0].name, default)

    def _pooled_shares(self, target: Counter[str]) -> dict[str, float]:
        """Give each word that some domain has its share of all domains together."""
        total = sum(self._totals.values())
        counts = {word: sum(c.get(word, 0) for c in self._counts.values()) for word in target}
        return {word: count / total for word, count in counts.items() if count}

    def _smoothed_shares(self, name: str, pooled: dict[str, float]) -> dict[str, float]:
        counts, total = self._counts[name], self._totals[name]
        return {
            word: _OWN_WEIGHT * (counts.get(word, 0) / total) + _POOLED_WEIGHT * share
            for word, share in pooled.items()
        }

    def _floored_shares(self, name: str, target: Counter[str]) -> dict[str, float]:
        """Count once each word that the domain lacks, as UCE does."""
        counts = self._counts[name]
        total = self._totals[name] + sum(word not in counts for word in target)
        return {word: counts.get(word, 1) / total for word in target}


def _cross_entropy(target: Counter[str], shares: dict[str, float]) -> float:
    """Return the mean bits of those words of the target that have a share."""
    bits = math.fsum(-target[word] * math.log2(share) for word, share in shares.items())
    return bits / sum(target[word] for word in shares)
