# AQuA-RAT (Ling et al., Apache-2.0), as used by ProRefine.
name: aqua
signature: "question, options -> answer"
instruction: >-
  Solve the problem in a few short steps and choose one option. End with "The answer is" and its letter.

# `burnish bench aqua --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

metric: scoring.py:chosen_correctly

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 200

search:
  programs: [direct, chain_of_thought, vote, prorefine]
  iterations: [1, 2, 3] # the paper allows 25
  k: [10] # step i shows the critic the first i * k tokens
  gate: [none, verifier]
  optimizers: [] # try bootstrap or prorefine where there are train rows
seed: 0
