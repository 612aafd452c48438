"""`python -m pg_curate`, which is also how torchrun starts the command."""

import sys

from pg_curate.cli import main

if __name__ == "__main__":
    sys.exit(main())
