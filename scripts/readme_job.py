"""Turn the README's commands into two shell scripts, and make up the files that they load.

Usage: readme_job.py FOLDER, where FOLDER has the README. `build.sh` ends with the installation of
the extension, and `job.sh` needs a server that has it.
"""

import gzip
import json
import random
import re
import shlex
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# Blocks of commands, and an installation that a sentence asks for.
COMMANDS = re.compile(r"^```(sh|sql)\n(.*?)^```|`(pip install [^`]+)`", re.M | re.S)
# These tasks install system packages, and are run on their own.
OWN_TASK = re.compile(r"^make (demo|test|bench).*$", re.M)

TOPICS = {
    "science": "plants light water sugar cells energy heat planets gas metals animals soil",
    "games": "players cards dice scores teams levels rules moves boards prizes rounds goals",
    "cooking": "onions butter bread pans ovens salt rice soups beans herbs sauces knives",
}
VERBS = ["need", "make", "change", "follow", "hold", "give", "take", "move", "meet", "keep"]
LINKS = ["with", "of", "and", "to", "that have", "from", "beside"]


def sentence(rng: random.Random, topic: str) -> str:
    nouns = rng.sample(TOPICS[topic].split(), 4)
    verb, (first, second) = rng.choice(VERBS), rng.sample(LINKS, 2)
    return f"The {nouns[0]} {first} {nouns[1]} {verb} the {nouns[2]} {second} {nouns[3]}."


def records(options: list[tuple[str, str]], seed: str) -> Iterator[dict[str, str]]:
    """Give each field that the command names. Rows with several text fields are a benchmark's."""
    rng = random.Random(seed)
    fields = [value for option, value in options if option == "--text-field"]
    columns = [value for option, value in options if option == "--column"]
    for _ in range(60 if fields else 300):
        topic = "science" if fields else rng.choice(list(TOPICS))
        lines = (" ".join(sentence(rng, topic) for _ in range(4)) for _ in range(6))
        texts = {field: sentence(rng, topic) for field in fields} or {"text": "\n".join(lines)}
        yield dict.fromkeys(columns, topic) | texts


def supply(folder: Path, words: list[str]) -> None:
    """Write the JSON Lines for `pg-curate load TABLE PATH OPTION...`."""
    path = folder / words[3].replace("*", "0")
    if not path.suffix:
        path /= "0.jsonl"
    if not path.name.endswith((".jsonl", ".jsonl.gz")) or "://" in words[3]:
        sys.exit(f"{sys.argv[0]} cannot make up {words[3]}")
    lines = "".join(json.dumps(each) + "\n" for each in records(list(pairwise(words)), words[3]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(lines.encode()) if path.suffix == ".gz" else lines.encode())


def script(readme: str) -> Iterator[str]:
    for kind, block, inline in COMMANDS.findall(readme):
        if kind == "sql":
            yield f"psql -X -v ON_ERROR_STOP=1 <<'END'\n{block}END\n"
            continue
        yield OWN_TASK.sub("", block) or f"{inline}\n"


def main(folder: Path) -> None:
    # psql goes on after a shell command that fails.
    whole = re.sub(
        r"^\\! (.*)$",
        r"\\! \1 || touch failed",
        "".join(script((folder / "README.md").read_text())),
        flags=re.M,
    )
    checks = ["test ! -e failed"]
    for line in re.findall(r"\bpg-curate .*", whole.replace("\\\n", " ")):
        words = shlex.split(line, comments=True)
        if words[1] == "load":
            supply(folder, words)
        elif words[1] == "export":
            checks.append(
                f"grep -q '^  \"rows\": [1-9]' {shlex.quote(str(Path(words[3]).parent))}/*.manifest"
            )
        elif words[1] == "report":
            checks.append(f"grep -q '</html>' {shlex.quote(words[3])}")
    installed = re.search(r"make install.*\n", whole)
    if not installed or len(checks) == 1:
        sys.exit("the README does not install the extension, or does not export")
    (folder / "build.sh").write_text(whole[: installed.end()])
    (folder / "job.sh").write_text(whole[installed.end() :] + "\n".join(checks) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
