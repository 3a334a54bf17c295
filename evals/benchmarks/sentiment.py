"""A sentiment classifier, loaded once and shared by every thread."""

import functools
import threading
from typing import Any

from burnish.config.extras import missing_extra
from burnish.runtime.errors import InputError

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_lock = threading.Lock()  # fast tokenizers fail when two threads use one


@functools.lru_cache(maxsize=4096)
def polarity(text: str) -> str:
    """Either "positive" or "negative", going by the first 512 tokens."""
    with _lock:
        return str(_classifier()(text, truncation=True)[0]["label"]).lower()


@functools.cache
def _classifier() -> Any:
    try:
        import torch  # noqa: F401  # transformers imports without it, then fails obscurely
        from transformers import pipeline
    except ImportError as error:
        raise missing_extra("sentiment_reversal scores with a classifier, which", "train") from error
    try:
        return pipeline("text-classification", model=MODEL, device="cpu")
    except OSError as error:
        raise InputError(
            f"The classifier {MODEL} could not be loaded ({str(error).partition(chr(10))[0]}). "
            "Connect to huggingface.co once, so that it is cached."
        ) from error
