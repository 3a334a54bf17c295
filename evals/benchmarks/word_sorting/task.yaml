# Word sorting, from BIG-Bench Hard (Suzgun et al., MIT licence), as used by ProRefine.
name: word_sorting
signature: "question -> answer"
instruction: >-
  Sort the words alphabetically. End with all the words in sorted order, on one line, separated by
  spaces.

# `burnish bench word_sorting --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

# No check: one that knew alphabetical order would hand the model the answer.
metric: scoring.py:sorted_correctly

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 128

search:
  programs: [direct, chain_of_thought, vote, prorefine]
  iterations: [1, 2, 3] # the paper allows 25
  k: [10] # step i shows the critic the first i * k tokens
  gate: [none, verifier]
  optimizers: [] # try bootstrap or prorefine where there are train rows
seed: 0
