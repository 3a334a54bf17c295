"""The built-in methods, one file each, the cheaper ones first."""

from burnish.config.registry import Registry
from burnish.programs.methods.best_of_n import BestOfN
from burnish.programs.methods.cascade import Cascade
from burnish.programs.methods.chain_of_thought import ChainOfThought
from burnish.programs.methods.classifier import Classifier
from burnish.programs.methods.direct import Direct
from burnish.programs.methods.lookup import Lookup
from burnish.programs.methods.prorefine import ProRefine
from burnish.programs.methods.scratchpad import Scratchpad
from burnish.programs.methods.self_questioning import SelfQuestioning
from burnish.programs.methods.self_refine import SelfRefine
from burnish.programs.methods.verified import Verified
from burnish.programs.methods.vote import Vote
from burnish.programs.program import Program

__all__ = [
    "METHODS",
    "BestOfN",
    "Cascade",
    "ChainOfThought",
    "Classifier",
    "Direct",
    "Lookup",
    "ProRefine",
    "Scratchpad",
    "SelfQuestioning",
    "SelfRefine",
    "Verified",
    "Vote",
]

_BUILT_IN = (
    Direct,
    Classifier,
    Lookup,
    ChainOfThought,
    BestOfN,
    Vote,
    Verified,
    Scratchpad,
    SelfRefine,
    ProRefine,
    SelfQuestioning,
    Cascade,
)
METHODS = Registry[type[Program]]("program", {kind.method: kind for kind in _BUILT_IN})
