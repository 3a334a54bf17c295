"""The built-in teleprompters, one file each, the cheaper ones first."""

from burnish.config.registry import Registry
from burnish.optimizers.tuners.bootstrap import BOOTSTRAP
from burnish.optimizers.tuners.gepa import GEPA
from burnish.optimizers.tuners.labelled import LABELLED
from burnish.optimizers.tuners.mipro import MIPRO
from burnish.optimizers.tuners.nearest import NEAREST, NEAREST_LABELS
from burnish.optimizers.tuners.prorefine import PROREFINE, TEXTGRAD
from burnish.optimizers.tuners.self_refine import SELF_REFINE

_BUILT_IN = (NEAREST, NEAREST_LABELS, BOOTSTRAP, LABELLED, SELF_REFINE, PROREFINE, TEXTGRAD, GEPA, MIPRO)
TUNERS = Registry("teleprompter", {tuner.name: tuner for tuner in _BUILT_IN})
