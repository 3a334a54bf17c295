"""A causal language model that interrupts its reading to write notes.

`notes`, `vocabulary` and `layout` need only the base install. Call `require_torch` before importing the rest.
"""

from importlib.util import find_spec

from burnish.runtime.errors import InputError


def require_torch() -> None:
    """Raise an `InputError` that names the extra to install, unless its libraries are there."""
    missing = [name for name in ("torch", "safetensors", "transformers") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"Training, and running a trained program, need {', '.join(missing)}. "
            'Install the train extra: pip install ".[train]".'
        )
