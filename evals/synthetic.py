"""What the generated benchmarks share: splits that cannot overlap, whatever the seeds and sizes."""

import random
import zlib
from typing import Literal

from burnish.runtime.errors import InputError

Split = Literal["train", "validation", "test"]
_SHARES: tuple[Split, ...] = ("test", "validation", *("train",) * 6)


def split_of(context: str) -> Split:
    """The one split in which this context may appear."""
    return _SHARES[zlib.crc32(context.encode()) % len(_SHARES)]


def seeded(split: Split, seed: int) -> random.Random:
    if split not in _SHARES:
        raise InputError(f'There is no split "{split}". Choose from: train, validation, test.')
    return random.Random(f"{split}/{seed}")
