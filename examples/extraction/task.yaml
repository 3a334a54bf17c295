# Extracting an order as JSON. The schema is the pydantic model in signatures.py.
name: orders
signature: signatures.py:ExtractOrder

data:
  path: orders.jsonl  # model-written; make_rows.py builds it

metric: exact_match  # every field of the order must be right
check: checks.py:grounded

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48
  optimizer: {max_tokens: 80}

search:
  programs: [direct, best_of_n, self_refine]
  iterations: [1, 2]
  feedback: [actionable]
  critic: [check]
  optimizers: [bootstrap, self_refine]
budget: {calls: 2000}
seed: 0
