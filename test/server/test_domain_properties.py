"""route and mixture against their definitions, on random domains."""

import itertools
import math
import random
from collections import Counter

import pytest

from support import reference
from support.corpus import line
from support.sql import create, rows


def random_domains(db, rng):
    texts = {f"d{n}": line(rng, rng.choice([5, 80, 3000])) for n in range(rng.randint(1, 7))}
    create(db, "texts", "name text, text text", texts.items())
    db.execute("""DROP TABLE IF EXISTS domains;
                  CREATE TABLE domains AS
                  SELECT name, curate.to_unigram(text) AS words FROM texts""")
    return {name: reference.count([text]) for name, text in texts.items()}


def known_shares(text, pool):
    known = Counter(word for word in reference.words(text) if word in pool)
    return {word: count / known.total() for word, count in known.items()}


def test_route(db):
    rng = random.Random(11)
    for _ in range(25):
        domains = random_domains(db, rng)
        pool = sum(domains.values(), Counter())
        prompt = f"{line(rng, 40)} unheard {next(iter(pool))}"
        expected = {"floor": {}, "pooled": {}}
        for name, own in domains.items():
            expected["floor"][name] = reference.Imprint(own, reference.count([prompt])).uce()
            expected["pooled"][name] = -sum(
                share * math.log2(0.7 * own[word] / own.total() + 0.3 * pool[word] / pool.total())
                for word, share in known_shares(prompt, pool).items()
            )
        for smoothing, bits in expected.items():
            ranking = rows(db, "SELECT * FROM curate.route(%s, 'domains', %s)", prompt, smoothing)
            assert {name: uce for name, uce, _ in ranking} == pytest.approx(bits)
            for (_, uce, margin), (_, following, _) in itertools.pairwise(ranking):
                assert margin == pytest.approx(following - uce) and margin >= 0


def test_mixture_is_optimal(db):
    rng = random.Random(12)
    for _ in range(25):
        domains = random_domains(db, rng)
        pool = sum(domains.values(), Counter())
        target = f"{line(rng, 300)} unheard {next(iter(pool))}"
        create(db, "target", "text text", [(target,)])
        weights = dict(rows(db, "SELECT name, weight FROM curate.mixture('domains', 'target')"))
        assert sum(weights.values()) == pytest.approx(1) and min(weights.values()) >= 0

        # The problem is convex, so the logarithm of the largest partial derivative of the
        # likelihood bounds the distance from the optimum.
        slopes = Counter()
        for word, share in known_shares(target, pool).items():
            own = {name: counts[word] / counts.total() for name, counts in domains.items()}
            blend = sum(weights[name] * own[name] for name in own)
            slopes.update({name: share * own[name] / blend for name in own})
        assert math.log2(max(slopes.values())) < 1e-4
