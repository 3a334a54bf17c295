"""A causal language model that interrupts its reading to write notes.

`notes`, `vocabulary` and `layout` need only the base install. Call `require_torch` before importing the rest.
"""

from importlib.util import find_spec

from burnish.config.extras import missing_extra


def require_torch() -> None:
    """Raise an `InputError` that names the extra to install, unless its libraries are there."""
    if not all(map(find_spec, ("torch", "safetensors", "transformers"))):
        raise missing_extra("Training or running a trained program", "train")
