"""What the user may say about an export."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExportOptions:
    shards: int | None = None
    jobs: int = 1
    shuffle: int | None = None
    allow_changed: bool = False
    id_column: str | None = None
    text_column: str | None = None
    find_facts: bool = False
    tokenizer: str | None = None
    split_special_tokens: bool = False
    end_token: str | None = None
    start_token: str | None = None
    loss_mask: bool = False
    labels: bool = False
    chat: str | bool | None = None
