"""The loops of `train` and `score`, on rows and losses in memory. torchrun can run this file."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    # What a machine with only PyTorch, Transformers and pytest lacks.
    for name in "accelerate", "backports", "ijson", "msgspec", "psycopg", "pyarrow", "xxhash":
        sys.modules[name] = None

from pg_curate.training import Row, ranks
from pg_curate.training.checkpoints import Checkpoints, State
from pg_curate.training.corpus import Corpus
from pg_curate.training.job import Job
from pg_curate.training.loop import Training
from pg_curate.training.options import ModelOptions, TrainOptions
from pg_curate.training.recorder import Recorder
from pg_curate.training.rows import Dealt
from pg_curate.training.share import Share
from pg_curate.training.watching import Watcher


class Kept(Recorder):
    def __init__(self):
        super().__init__("r")
        self.losses = []

    def _store(self, losses):
        self.losses += [(step, key, loss) for _, step, key, _, loss, *_ in losses]


def share(weight=1):
    """This rank's rows of texts.json, whose first five characters weigh `weight`."""
    texts = json.loads(Path("texts.json").read_text())
    weighted = {"weighted_spans": [(0, 5)], "weights": [weight]} if weight != 1 else {}
    rows = [Dealt(Row(key, text, bytes(16), **weighted)) for key, text in enumerate(texts)]
    return Share(rows[ranks.rank() :: ranks.world_size()])


def score(model, step=0, **options):
    with ranks.joined() as device, Kept() as kept:
        Job(ModelOptions(model=model, max_length=32, **options), device, share()).score(kept, step)
    return sorted(kept.losses)


def train(save, weight=1, **options):
    """Train or resume, score the final model, and return the losses of all ranks."""
    names = {"corpus": Corpus(["texts"]), "losses": "", "run": "r", "model": "model"}
    options = TrainOptions(**names, save=save, from_scratch=True, max_length=32, **options)
    with ranks.joined() as device, Kept() as kept:
        saves = Checkpoints(save)
        state = saves.read() or State({}, 0, [0] * ranks.world_size())
        saved = saves.path(state) if state.step else None
        job = Job(options, device, share(weight), trains=True, saved=saved)
        Training(job, options, kept, state).run(Watcher(job, options))
        job.score(kept, state.step)
        kept.flush()
        return sorted(loss for losses in ranks.gather(kept.losses) for loss in losses)


if __name__ == "__main__":
    found = train(**json.loads(sys.argv[1]))
    Path(f"losses{ranks.rank()}.json").write_text(json.dumps(found))
