# yaml-language-server: $schema=../../docs/task.schema.json
# Extracting an order as JSON. `burnish init orders.jsonl` began this file, and guessed the schema.
name: orders
signature: "message -> order"
schemas:
  order: order.schema.json
instruction: >-
  Extract the order: the item as the message writes it, how many are wanted, and the city they go to.

data:
  path: orders.jsonl  # model-written; make_rows.py builds it

metric: exact_match  # every field of the order must be right
check: checks.py:grounded

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48
  optimizer: {max_tokens: 80}

# The check is the only critic here, and it costs no call.
search:
  programs: [direct, best_of_n, self_refine]
  iterations: [1, 2]
  feedback: [actionable]
  critic: [check]
budget: {calls: 5000}
seed: 0
