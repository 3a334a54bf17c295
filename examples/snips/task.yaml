# yaml-language-server: $schema=../../docs/task.schema.json
# Filling the slots of a weather request: Snips' GetWeather (Coucke et al., 2018; CC0).
# Run convert.py on the files from github.com/sonos/nlu-benchmark; it writes the two files that are named below.
name: snips
signature: "text -> slots"
schemas: {slots: slots.schema.json}
instruction: >-
  Fill the slots that this weather request mentions. Copy each value from the text, and leave out every other slot.

data:
  train: data/train.jsonl
  test: data/test.jsonl
  limit: {validation: 40}

metric: field_f1
check: checks.py:spans_of_text

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 120

search:
  programs: [self_refine]
  iterations: [1]
  feedback: [actionable]
  critic: [check]
  samples: [3]
  optimizers: [nearest]
  shots: [8, 16]
concurrency: 4
seed: 0
