"""Chooses what a step's histograms show. A threshold is drawn only on the scores that it cut."""

from psycopg import sql

from pg_curate.reporting.histogram import Histogram, Labels, histogram
from pg_curate.reporting.subject import NUMBERS, SAMPLED_DOCUMENTS, Subject
from pg_curate.reporting.words import Comparison

_SCORES = "SELECT score, kept FROM {judged}"


def histograms(subject: Subject, comparison: Comparison | None) -> list[Histogram]:
    drawn = [_scores(subject, comparison)]
    for effect in subject.effects("adds_column"):
        (column,), name = effect.columns, str(effect.target)
        if subject.selection.decisions.columns[column] in NUMBERS:
            query = "SELECT {column}::float8 AS score, kept FROM {judged}"
            values = subject.query(query, column=sql.Identifier(column))
            drawn.append(histogram(subject.conn, values, [], Labels("documents", name, name)))
    return [each for each in drawn if each]


def _scores(subject: Subject, comparison: Comparison | None) -> Histogram | None:
    if "losses" in subject.arguments:
        return _losses(subject)
    if subject.selection.column("removes_lines") and subject.arguments.get("unit") != "document":
        if comparison and subject.arguments.get("method") in ("greedy", "one_shot"):
            return _lines(subject, comparison)
        return _shares(subject)
    query, thresholds = _SCORES, _thresholds(subject)
    labels = Labels("documents", "score", "score")
    if subject.has("duplicate_of"):
        labels = Labels("duplicates", "similarity", "estimated similarity to the row that stays")
        thresholds = _given(subject.arguments.get("similarity"))
    elif subject.has("matched_ids"):
        labels = Labels("documents", "overlap", "share of a target text that the document holds")
        query += " WHERE score > 0"
        thresholds = _given(subject.arguments.get("overlap"))
    elif column := subject.arguments.get("by_column"):
        labels = Labels("documents", column, column, "The highest values stay.", cut_is_lowest=True)
    elif "target" in subject.arguments:
        labels = Labels("documents", "score", *_uce_wording(subject))
    elif not thresholds:
        return None  # The scores are random draws, or there are none.
    return histogram(subject.conn, subject.query(query), thresholds, labels)


def _given(value: float | str | None) -> list[float]:
    return [] if value is None else [float(value)]


def _thresholds(subject: Subject) -> list[float]:
    if not subject.has("threshold"):
        return _given(subject.summary.get("threshold"))
    query = "SELECT DISTINCT threshold FROM {decisions} WHERE threshold IS NOT NULL ORDER BY 1"
    return [row[0] for row in subject.rows(query + " LIMIT 100")]


def _uce_wording(subject: Subject) -> tuple[str, str]:
    """Return what the scores of a choice by words measure, and a caption."""
    method, caption = subject.arguments.get("method"), "The lowest scores go first."
    if method == "greedy":
        caption += " Each round scores anew against less text, so the two colours overlap."
        return "change in UCE if removed, in bits per word", caption
    if method == "one_shot":
        return "change in UCE if removed, in bits", caption
    return "mean price of a word" if method == "priced" else "score", caption


def _lines(subject: Subject, comparison: Comparison) -> Histogram | None:
    """Decisions hold no line's score, so score the lines of a sample as the first round did."""
    query = """
        SELECT curate.uce_delta(line, {imprint}::curate.imprint) / {divisor} AS score, kept
        FROM ({lines}) lines, curate.count_words(line, {tokenizer}) words WHERE words > 0"""
    greedy = subject.arguments["method"] == "greedy"
    lines = subject.query(
        query,
        lines=subject.lines(),
        imprint=comparison.imprint,
        divisor=sql.SQL("words" if greedy else "1"),
        tokenizer=comparison.tokenizer,
    )
    measure, caption = _uce_wording(subject)
    caption += (
        f" These are the lines of up to {SAMPLED_DOCUMENTS:,} random documents,"
        " scored against the whole corpus."
    )
    one_round = not greedy or subject.arguments["rounds"] == 1
    thresholds = _thresholds(subject) if one_round else []
    return histogram(subject.conn, lines, thresholds, Labels("lines", "score", measure, caption))


def _shares(subject: Subject) -> Histogram | None:
    unit = next((unit for unit in ("words", "lines") if subject.has(f"{unit}_in")), None)
    if unit is None:
        return None
    query = f"""SELECT 100.0::float8 * {unit}_out / {unit}_in AS score, kept FROM {{judged}}
                WHERE kept AND {unit}_out < {unit}_in"""
    labels = Labels("trimmed documents", "what is left", f"percent of the {unit} that stay")
    return histogram(subject.conn, subject.query(query), [], labels)


def _losses(subject: Subject) -> Histogram | None:
    arguments = subject.arguments
    query, unit, gone = _SCORES, "documents", "removed"
    if subject.selection.column("weighs_spans"):
        query = (
            "SELECT loss AS score, reason = 'chosen' AS kept FROM curate.fact_decisions({oid}::oid)"
        )
        labels = Labels(
            "spans", "loss", "loss, in nats", "No span is masked.", "not chosen", "chosen"
        )
        return histogram(subject.conn, subject.query(query), _thresholds(subject), labels)
    if subject.selection.column("masks_spans"):
        if not subject.has("facts"):
            subject.notes.append("It holds no loss for each span. After a refresh it will.")
            return None
        query = "SELECT loss AS score, kept FROM curate.fact_decisions({oid}::oid)"
        unit, gone = "spans", "masked"
    measure = "loss"
    if arguments.get("reference_run"):
        measure += f" less that of the run {arguments['reference_run']}"
    ranked_by = subject.summary.get("ranked_by", arguments.get("rank_by"))
    measure += ", in nats" + " per token" * (ranked_by == "per_token")
    caption = "Losses above the threshold go."
    if arguments.get("low_quantile"):
        caption += f" So do those below the quantile {arguments['low_quantile']}."
    if arguments.get("method") == "flatten":
        caption += " Of the rest, the lower the loss, the more are thinned out."
    labels = Labels(unit, "loss", measure, caption, gone)
    return histogram(subject.conn, subject.query(query), _thresholds(subject), labels)
