"""The built-in teleprompters, the cheaper ones first."""

from burnish.config.registry import Registry
from burnish.optimizers.tuners.from_dspy import BOOTSTRAP, GEPA, MIPRO
from burnish.optimizers.tuners.labelled import LABELLED, MANY
from burnish.optimizers.tuners.nearest import NEAREST, NEAREST_LABELS
from burnish.optimizers.tuners.prorefine import PROREFINE, TEXTGRAD
from burnish.optimizers.tuners.schema import SCHEMA
from burnish.optimizers.tuners.self_refine import SELF_REFINE

_BUILT_IN = (SCHEMA, NEAREST, NEAREST_LABELS, BOOTSTRAP, LABELLED, MANY, SELF_REFINE, PROREFINE, TEXTGRAD, GEPA, MIPRO)
TUNERS = Registry("teleprompter", {tuner.name: tuner for tuner in _BUILT_IN})
