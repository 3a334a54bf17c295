# SELF-REFINE's code readability: make a terse program clearer. --data reads the PIE format. `sample` is one
# call or input that the model may see; the `tests` column is for the metric only.
name: code_readability
signature: "code, sample -> clear_code"
instruction: >-
  Rewrite the Python code so that it is easier to read. Rename every variable and parameter to full
  words that say what it holds. Keep function names and behaviour. The sample shows how it is used.
  Reply with the code only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

runs_code: true # needs --allow-code
metric: scoring.py:readable
check: scoring.py:clear_and_equivalent # names the unclear variables, and runs both programs on the sample
aspects:
  readability: Names and structure make the code clear. Give the one change that would help most.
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
  critic: [check, model, both] # the paper's critic is the model
  optimizers: []
seed: 0
