# Self-Questioning's Algorithmic task (Lanchantin et al.): track variables through up to 100 statements. The
# rows are generated from the seed.
name: algorithmic
signature: "context, question -> answer"
instruction: >-
  Run the program in the context. ++ adds one, -- subtracts one, and a statement after "if" runs only
  when the condition holds. Give the final value of the variable in the question, in the form "x = 3;".

# `burnish bench algorithmic --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

metric: scoring.py:printed_correctly

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48

search:
  programs: [direct, scratchpad, self_questioning]
  optimizers: []
seed: 0
