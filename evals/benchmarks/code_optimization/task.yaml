# SELF-REFINE's code optimization: make a slow program faster. --data reads the PIE format. `sample` is one
# call or input that the model may see; the `tests` column is for the metric only.
name: code_optimization
signature: "code, sample -> faster_code"
instruction: >-
  Rewrite the Python code so that it runs faster on large inputs and gives the same results. Keep
  function names and parameters, and use only the standard library. The sample shows how it is used.
  Reply with the code only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

runs_code: true # needs --allow-code
metric: scoring.py:faster
check: scoring.py:changed_and_equivalent # runs both programs on the sample
aspects:
  speed: The code avoids needless work. If it is slow, say why and name a faster way.
  behaviour: It gives the same results as the original for every input.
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
