# SELF-REFINE's math task: a GSM8K problem (Cobbe et al., MIT licence) becomes a Python function. For
# answers in plain text, see the gsm8k benchmark.
name: math
signature: "question -> code"
instruction: >-
  Write a Python function solution(), with no parameters, that works out the answer to the problem and
  returns it as a number. Reply with the code only.

# `burnish bench math --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

runs_code: true # needs --allow-code
metric: scoring.py:solved # compares the returned number with the `answer` column
check: scoring.py:returns_a_number # sees no label, so a wrong number passes
aspects:
  quantities: Every number in the code matches the problem.
  steps: Each step follows from the problem. Name the first faulty one.
  result: The function returns what the problem asks for.
scale: 10

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 160

search:
  programs: [direct, best_of_n, self_refine]
  iterations: [1, 2]
  feedback: [actionable] # add generic and none for the paper's ablation
  critic: [model, both] # the paper's critic is the model
  optimizers: []
seed: 0
