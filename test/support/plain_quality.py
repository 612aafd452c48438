"""The measures of quality(), written plainly from their definitions in the manual."""

from collections import Counter

import regex

SPACE = r"\p{White_Space}"
BLANK = r"[\p{White_Space}\p{Default_Ignorable_Code_Point}]"
WIDE = r"[\p{East_Asian_Width=W}\p{East_Asian_Width=F}]"
SENTENCE_END = r"[\p{Sentence_Terminal}\u0e00-\u0eff།༎។៕][\"')»’”」』）]*$"
STOP_WORDS = {"the", "be", "to", "of", "and", "that", "have", "with"}


def share(part, whole):
    return part / whole if whole else 0.0


def later_copies(items):
    """The positions of the items that equal an earlier one."""
    first = {}
    return [i for i, item in enumerate(items) if first.setdefault(item, i) != i]


def width(line):
    return len(regex.sub(WIDE, "xx", line))


def passages(lines):
    """The runs of wrapped lines that end in a sentence or a colon, and are wide enough."""
    run = []
    for line in lines:
        if not regex.match(r"(?!\p{Lu})\p{L}", line):
            run = []
        run.append(line)
        stated = regex.search(SENTENCE_END, regex.sub(r"(\[[0-9]+\])+$", "", line))
        ends = (stated and not line.endswith("...")) or line.endswith((":", "\uff1a"))
        if ends and width("".join(run)) >= 60:
            yield tuple(run)
        if ends or width(line) < 50:
            run = []


def line_measures(text, nwords):
    trimmed = [regex.sub(f"^{BLANK}+|{BLANK}+$", "", line) for line in text.split("\n")]
    lines = [line for line in trimmed if line]
    paragraphs = [p.strip("\n") for p in regex.split("\n\n+", "\n".join(trimmed)) if p.strip("\n")]

    def of_lines(pattern):
        return share(sum(bool(regex.search(pattern, line)) for line in lines), len(lines))

    measures = {
        "bullet_lines": of_lines("^[-*·•‣⁃■▪○●◦・]"),
        "ellipsis_lines": of_lines(r"(\.\.\.|…)$"),
        "punctuated_lines": of_lines(SENTENCE_END),
        "short_lines": share(sum(width(x) < 30 for x in lines), len(lines)),
        "line_breaks": share(max(len(lines) - 1, 0), nwords),
        "prose_chars": share(
            sum(len("".join(run)) for run in set(passages(trimmed))), sum(map(len, lines))
        ),
        "symbol_chars": share(
            len(regex.sub(rf"{BLANK}|[\p{{L}}\p{{N}}\p{{M}}_]", "", text)), sum(map(len, lines))
        ),
    }
    for name, items in (("line", lines), ("paragraph", paragraphs)):
        copies = later_copies(items)
        chars = sum(len(items[i].replace("\n", "")) for i in copies)
        measures[f"repeated_{name}s"] = share(len(copies), len(items))
        measures[f"repeated_{name}_chars"] = share(chars, sum(map(len, lines)))
    return measures


def quality(text, words=None):
    if words is None:
        words = regex.findall(f"(?!{BLANK})[^{SPACE}]+", text)
    chars = sum(map(len, words))
    measures = line_measures(text, len(words)) | {
        "words": len(words),
        "mean_word_length": share(chars, len(words)),
        "hash_signs": share(text.count("#"), len(words)),
        "ellipses": share(text.count("...") + text.count("…"), len(words)),
        "letter_words": share(sum(any(map(str.isalpha, word)) for word in words), len(words)),
        "stop_words": len(STOP_WORDS.intersection(words)),
    }
    for n in range(2, 11):
        ngrams = list(zip(*(words[i:] for i in range(n)), strict=False))
        if n <= 4:
            repeated = [(c, len("".join(ngram))) for ngram, c in Counter(ngrams).items() if c > 1]
            count, size = max(repeated, default=(0, 0))
            measures[f"top_{n}gram"] = share(count * size, chars)
        else:
            covered = {start + i for start in later_copies(ngrams) for i in range(n)}
            measures[f"repeated_{n}grams"] = share(sum(len(words[i]) for i in covered), chars)
    return measures
