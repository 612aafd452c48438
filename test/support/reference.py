"""The formulas, written plainly and with no regard for speed."""

import math
import re
import unicodedata
from collections import Counter

JOINERS = "\u200c\u200d"


def words(text, tokenizer="simple"):
    """The words of a text, leaving whole the runs that need a dictionary."""
    text = unicodedata.normalize("NFKC", text or "")
    if tokenizer.endswith("_casefold"):
        text = unicodedata.normalize("NFKC", text.casefold())
    if tokenizer.startswith("simple"):
        return re.findall(r"\w+", text)
    found = [""]
    for character in text:
        attaches = unicodedata.category(character)[0] == "M" or character in JOINERS
        if character.isalnum() or character == "_" or (attaches and found[-1]):
            found[-1] += character
        elif found[-1]:
            found.append("")
    return [word for word in found if word]


def count(texts):
    counts = Counter()
    for text in texts:
        counts.update(words(text))
    return counts


class Imprint:
    """A corpus and a target, both as counts of words."""

    def __init__(self, corpus, target):
        self.corpus = corpus
        self.total = corpus.total()
        target_total = target.total()
        self.shares = {word: n / target_total for word, n in target.items()}
        self.missing = sum(corpus[word] == 0 for word in target)

    def uce(self):
        size = self.total + self.missing
        return -math.fsum(
            share * math.log2(max(self.corpus[word], 1) / size)
            for word, share in self.shares.items()
        )

    def delta(self, unit):
        """How UCE changes when a unit with these counts leaves the corpus."""
        held = [(self.shares[w], self.corpus[w], n) for w, n in unit.items() if w in self.shares]
        lost = sum(have == n for _, have, n in held)
        size = self.total + self.missing
        terms = [share * math.log2(have / max(have - n, 1)) for share, have, n in held]
        return math.log2((size - unit.total() + lost) / size) + math.fsum(terms)


def one_shot(units, target, keep_units):
    """The keys that the paper's filter keeps, of units given as counts by key."""
    corpus = Counter()
    for unit in units.values():
        corpus.update(unit)
    imprint = Imprint(corpus, target)
    best_first = sorted(units, key=lambda key: (-imprint.delta(units[key]), key))
    removed = max(1, math.floor(len(units) * (1 - keep_units)))
    return set(best_first[:-removed])


def threshold(losses, quantile):
    return sorted(losses)[math.floor(quantile * (len(losses) - 1))]


def keep_probability(loss, tau, method, floor):
    if loss > tau:
        return 0
    return 1 if method == "head" or tau == 0 else max(loss / tau, floor)


def shared_runs(text, targets, ngram, min_words):
    """The runs of words that make a text contaminated."""

    def runs(sequence, n):
        return {" ".join(sequence[i : i + n]) for i in range(len(sequence) - n + 1)}

    own = words(text, "simple_casefold")
    shared = set()
    for target in targets:
        theirs = words(target, "simple_casefold")
        if len(theirs) >= min(ngram, min_words):
            n = min(ngram, len(theirs))
            shared |= runs(own, n) & runs(theirs, n)
    return shared
