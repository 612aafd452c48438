"""`pg-curate score`, and the reading of a corpus, which `train` shares."""

import numpy as np

from pg_curate.errors import CurateError
from pg_curate.training import ranks, sources
from pg_curate.training.corpus import Corpus, names_files
from pg_curate.training.job import Job, announce
from pg_curate.training.options import JobOptions
from pg_curate.training.recording import begin, destination, open_writer, require_stored
from pg_curate.training.records import RecordSource
from pg_curate.training.share import NO_FACTS_FOUND, Share, by_fact

# Ranks take whole files if their sizes then differ by no more than this.
_UNEVEN = 1.05
# The share of characters in found facts is about 11% in English prose, and 1% without capitals.
_LEAST_COVER = 0.03


def score(options: JobOptions, step: int | None = None) -> None:
    corpus = options.corpus
    with ranks.joined() as device:
        share = read_share(corpus)
        job = Job(options, device, share, facts=has_facts(corpus, share))
        with open_writer(corpus, options.losses, options.run) as writer:
            step = begin(job, corpus, writer, step, command="score")
            scored = job.score(writer, step)
            require_stored(writer, f"scored {scored}")
        where = f'as step {step} of run "{options.run}", in {destination(writer)}'
        announce(f"scored {scored} {where}: {scored.details}")


def read_share(corpus: Corpus) -> Share:
    """Read this rank's rows. All ranks must call this together."""
    rank, count = ranks.rank(), ranks.world_size()
    if names_files(corpus.names):
        # One rank lists the files, since that checks all of a manifest's checksums.
        paths = ranks.on_first(lambda: sources.files_of(corpus))
        sizes = [sum(path.stat().st_size for path in paths[each::count]) for each in range(count)]
        if max(sizes) <= min(sizes) * _UNEVEN:
            paths, rank, count = paths[rank::count], 0, 1
        share = Share(RecordSource.of_files(paths, corpus).share(rank, count))
    else:
        with sources.opened(corpus) as source:
            share = Share(source.share(rank, count))
    if not any(ranks.gather(len(share.rows))):
        raise CurateError(f"{corpus} has no rows with text")
    return share


def has_facts(corpus: Corpus, share: Share, *, prunes: bool = False) -> bool:
    """Tell whether losses are per fact, and object if the facts are too few to go by."""
    counts = share.rows_with_facts, share.own.sum(), share.fact_characters, share.characters
    found, rows, covered, characters = np.sum(ranks.gather(counts), axis=0).tolist()
    if corpus.find_facts and covered < _LEAST_COVER * characters:
        problem = (
            f"the facts that curate.find_facts finds cover only {covered / characters:.1%} of "
            f"{corpus}, since it looks for digits and capital letters; mark the facts, or use "
            "--spans-column or --answer-after"
        )
        if prunes:
            raise CurateError(problem)
        announce(f"warning: {problem if found else NO_FACTS_FOUND % corpus}")
    elif corpus.facts is None and 0 < found < rows / 2:
        advice = "the rule looks for digits and capital letters"
        announce(
            f"warning: found facts in only {found:,} of {rows:,} rows, and the others get no "
            f"loss; {advice if corpus.find_facts else '--no-facts scores whole rows'}"
        )
    return by_fact(corpus, found > 0)
