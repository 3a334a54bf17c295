# Object counting, from BIG-Bench Hard (Suzgun et al., MIT licence), as used by ProRefine.
name: object_counting
signature: "question -> answer"
instruction: >-
  Count the things that the question asks about. Work briefly. End with "The answer is" and the number.

# `burnish bench object_counting --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

metric: number # the final number in the reply; a reply with none is wrong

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
