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


@pytest.mark.parametrize("limited", [False, True])
def test_mixture_is_optimal(db, limited):
    rng = random.Random(12)
    for _ in range(25):
        domains = random_domains(db, rng)
        pool = sum(domains.values(), Counter())
        target = f"{line(rng, 300)} unheard {next(iter(pool))}"
        create(db, "target", "text text", [(target,)])
        words, copies, caps = None, 1, dict.fromkeys(domains, 1)
        if limited:
            copies = rng.choice([1, 4])
            words = math.ceil(pool.total() * copies * rng.choice([0.02, 0.3, 0.9, 1]))
            caps = {name: counts.total() * copies / words for name, counts in domains.items()}
        query = "SELECT name, weight FROM curate.mixture('domains', 'target', %s, %s)"
        weights = dict(rows(db, query, words, copies))
        assert sum(weights.values()) == pytest.approx(1)
        assert all(0 <= weights[name] <= caps[name] * (1 + 1e-12) for name in domains)

        # The problem is convex, so the logarithm of the likelihood's steepest slope within the
        # caps bounds the distance from the optimum.
        slopes = Counter()
        for word, share in known_shares(target, pool).items():
            own = {name: counts[word] / counts.total() for name, counts in domains.items()}
            blend = sum(weights[name] * own[name] for name in own)
            slopes.update({name: share * own[name] / blend for name in own})
        steepest, left = 0, 1
        for name, slope in slopes.most_common():
            steepest += slope * min(left, caps[name])
            left -= min(left, caps[name])
        assert math.log2(steepest) < 1e-4
