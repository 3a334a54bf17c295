# SVAMP (Patel et al., MIT licence), as used by ProRefine.
name: svamp
signature: "question -> answer"
instruction: >-
  Solve the problem in a few short steps. End with "The answer is" and the number.

# `burnish bench svamp --out DIR` writes this file. Every row is a test row.
data:
  test: test.jsonl

metric: number # the final number in the reply, with its sign and decimals

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 256

search:
  programs: [direct, chain_of_thought, vote, prorefine]
  iterations: [1, 2, 3] # the paper allows 25
  k: [10] # step i shows the critic the first i * k tokens
  gate: [none, verifier]
  optimizers: [] # try bootstrap or prorefine where there are train rows
seed: 0
