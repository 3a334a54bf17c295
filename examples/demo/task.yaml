# yaml-language-server: $schema=../../docs/task.schema.json
# The demo: turning customers' messages into orders, on a 360M model that runs on two CPU cores.
name: orders
signature: "message -> order"
schemas: {order: order.schema.json}

# The prompt that runs today. Sent as written, and held to the schema, it is the baseline.
prompt:
  system: >-
    Extract the order as JSON with the keys item, quantity and city. Copy each value from the message.
    The item is the product alone, without its number.
  user: "{message}"
sends_schema: yes

data:
  path: orders.jsonl  # model-written and model-labelled; make_rows.py draws them
  split: {train: 40, validation: 20, test: 48}

metric: exact_match
check:  # rules see no labels, so a loop can use them in production
  - copied_from: message
  - {max_words: 1, field: order.item, message: "The item is the product alone, without its number."}

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48

# A small search, so that it ends in minutes. Without this section burnish tries about 90 candidates.
search:
  programs: [self_refine]
  iterations: [1]
  feedback: [actionable]
  critic: [check]
  history: [0]  # the feedback comes without the draft, which a model this small would copy
  samples: [3]
  optimizers: [bootstrap]
seed: 0
