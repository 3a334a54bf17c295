"""The version of each stored format. A reader opens every version up to the present one, and refuses later ones."""

RUN = 3  # a run's JSON files, saved programs, and what --json prints
LEDGER = 2
EXPORT = 1  # the JSON export
TRAINED = 1  # a trained program and its checkpoints
