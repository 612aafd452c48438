"""Earlier releases, built from the repository's history."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMITS = {
    "1.0.0": "64044c3fdeff4a7908e30584e6e0c6ef05f37ce5",
    "1.1.0": "62083ceead968054a590bc51dbb9967b30320533",
}


@cache
def build_release(version):
    """Return the folder where a release is staged, or None if the history is not at hand."""
    folder = ROOT / "build" / "releases" / version
    stage = folder / "stage"
    if not (folder / "built").exists():
        git = ["git", "-C", ROOT, "rev-parse", "--absolute-git-dir"]
        history = subprocess.run(git, capture_output=True, text=True).stdout.strip()
        git = ["git", f"--git-dir={history}", "archive", COMMITS[version]]
        sources = subprocess.run(git, capture_output=True, cwd="/")
        if sources.returncode != 0:
            return None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=sources.stdout, check=True)
        make = ["make", "-s", "-j2", "-C", folder, "stage", f"PG_CURATE_STAGE={stage}"]
        subprocess.run(make, check=True, env=os.environ | {"MAKEFLAGS": ""})
        (folder / "built").touch()
    return stage
