"""Neither passages nor dedup_lines may part words from their speaker, whatever the layout."""

import random
import re

import pytest

from support.corpus import VOCABULARY
from support.data import records
from support.sql import create, operate, rows

NAMES = ["Ann Lee", "Bob Okafor", "Carla Novak", "Dmitri Silva", "Eve Tanaka"]

# A turn is its template, with its paragraphs joined by the second string.
LAYOUTS = {
    "minutes": ("{name}\n{words}\n", "\n"),
    "interview": ("{name}: {words}\n", "\n"),
    "blog": ("{name} said...\n\n{words}\n\n", "\n\n"),
    "forum": ("{user}\nSenior Member\nPosts: {number}\n{words}\n", "\n"),
    "thread": ("~~~\n{user}\n{words}\n\n", "\n\n"),
    "chat": ("<{user}> {words}\n", "\n"),
    "congress": ("Mr. {capitals}. {words}\n\n", "\n\n"),
    "commons": ("{name} of Leeds (Lab): {words}\n", "\n"),
    "screenplay": ("          {capitals}\n{words}\n\n", "\n\n"),
    "mail": ("On {number} May, {name} wrote:\n\n{words}\n\n", "\n\n"),
    "markdown": ("**{name}** {words}\n\n", "\n\n"),
    "roles": ("### {name}:\n{words}\n\n", "\n\n"),
    "announced": ("{name} replied to this thread on {number} May.\n{words}\n", "\n"),
    "chinese": ("{name}：{words}\n", "\n"),
    "posted": ("{words}\nPosted by {name} on {number} May\n\n", "\n"),
    "signed": ("{words}\n\n— {name}\n\n", "\n\n"),
    "letters": ("{words}\n{name}, Leeds\n", "\n"),
}


def conversation(rng, template, between):
    """A text, and for each of its turns the lines of the words and the line of the name."""
    text, turns = f"About {rng.choice(VOCABULARY)} {rng.choice(VOCABULARY)}\n\n", []
    for _ in range(rng.randint(2, 6)):
        name = rng.choice(NAMES)
        forms = {"name": name, "user": name.split()[0].lower(), "capitals": name.upper()}
        words = between.join(
            f"The {' '.join(rng.choices(VOCABULARY, k=rng.randint(15, 40)))} end."
            for _ in range(rng.randint(1, 3))
        )
        turn = template.format(words=words, number=rng.randint(1, 28), **forms)
        lines = list(enumerate(turn.split("\n"), text.count("\n") + 1))
        named = next(n for n, line in lines if any(form in line for form in forms.values()))
        turns.append(({n for n, line in lines if line.endswith("end.")}, named))
        text += turn
    return text, turns


def speeches(db, turns):
    """Count the speeches of which some words stay, and those of them that lost their speaker."""
    kept = lost = 0
    for key, ranges in rows(db, "SELECT id, removed_lines FROM edited_decisions WHERE kept"):
        removed = {n for lines in ranges for n in range(lines.lower, lines.upper)}
        names = [named for words, named in turns[key] if words - removed]
        kept += len(names)
        lost += len(removed.intersection(names))
    return kept, lost


def test_every_layout_keeps_its_speakers(db):
    rng = random.Random(0)
    made = [conversation(rng, *layout) for layout in LAYOUTS.values() for _ in range(40)]
    texts, turns = zip(*made, strict=True)
    create(db, "talks", "id integer, text text", enumerate(texts))
    create(db, "target", "text text", [(" ".join(rng.choices(VOCABULARY[:200], k=900)),)])

    operate(db, "uce_filter", "talks", "target", "edited", keep=0.4, unit="passage", cut_cost=0.5)
    kept, lost = speeches(db, turns)
    assert (kept > 900, lost) == (True, 0)
    assert len(rows(db, "SELECT FROM edited_decisions WHERE reason = 'trimmed'")) > 100

    operate(db, "dedup_lines", "talks", "body")
    assert rows(db, "SELECT text FROM body ORDER BY id") == [(text,) for text in texts]


@pytest.mark.parametrize("layout", ["{}\n{}\n", "{} (00:{minute}:30)\n{}\n\n", "  {}\n\n{}\n\n"])
@pytest.mark.parametrize("guest", ["Bob Okafor", "Guest g{}"])
def test_stock_words_that_close_a_talk_stay_with_their_speakers(db, layout, guest):
    def talk(n):
        turns = [
            ("Ann Lee", f"Today we hear of the town t{n}."),
            (guest.format(n), f"I grew up in t{n}, by the sea."),
            ("Ann Lee", f"I hope to see t{n} one day."),
            (guest.format(n), "Thank you very much for having me."),
            ("Ann Lee", "That is all for this week."),
        ]
        return "".join(layout.format(*turn, minute=10 + at) for at, turn in enumerate(turns))

    texts = [talk(n) for n in range(6)]
    footer = "Subscribe to our newsletter."
    create(db, "talks", "id integer, text text", enumerate(text + footer for text in texts))
    operate(db, "dedup_lines", "talks", "body")
    kept = rows(db, "SELECT text FROM body ORDER BY id")
    assert [text.rstrip() for (text,) in kept] == [text.rstrip() for text in texts]


def real_turns(source, text):
    lines = list(enumerate(text.split("\n"), 1))
    if source == "threads":
        names = [n + 1 for n, line in lines if line.strip() in ("~~~", "------", "======")]
    else:
        names = [n for n, line in lines[1:] if len(line) < 45 and re.fullmatch(r"\w.*\w", line)]
    return [
        ({n for n, line in lines[name : end - 1] if re.search(r"\w", line)}, name)
        for name, end in zip(names, [*names[1:], len(lines) + 1], strict=False)
    ]


@pytest.mark.parametrize("operation", ["uce_filter", "dedup_lines"])
def test_real_threads_and_minutes_keep_their_speakers(real, shared_data, operation):
    talks = [r for r in records(shared_data, "genres") if r["source"] in ("threads", "minutes")]
    create(real, "talks", "id integer, text text", [(r["id"], r["text"]) for r in talks])
    if operation == "uce_filter":
        operate(real, operation, "talks", "fitted", "edited", keep=0.4, unit="passage")
    else:
        operate(real, operation, "talks", "edited")
    kept, lost = speeches(real, {r["id"]: real_turns(r["source"], r["text"]) for r in talks})
    assert kept > 1000
    assert lost <= kept / 100
