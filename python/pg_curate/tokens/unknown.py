"""Tells the user of text that a tokenizer has no tokens for, which a model would never see."""

import numpy as np

from pg_curate.console import counted, note
from pg_curate.tokens.library import Array
from pg_curate.tokens.tokenizer import Tokenizer


def count_unknown(tokenizer: Tokenizer, ids: list[Array]) -> int:
    # GPT-2 and its like name their end token for this too, and never need it.
    if tokenizer.unknown_id in (None, tokenizer.end_id) or not ids:
        return 0
    return int(np.count_nonzero(np.concatenate(ids) == tokenizer.unknown_id))


def note_unknown(tokenizer: Tokenizer, unknown: int, tokens: int) -> None:
    if unknown and tokenizer.unknown_id is not None:
        note(
            f"warning: {unknown:,} of {counted(tokens, 'token')} ({unknown / tokens:.1%}) are "
            f"{tokenizer.token_of(tokenizer.unknown_id)}, for text that the tokenizer does not know"
        )
