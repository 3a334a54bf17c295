# yaml-language-server: $schema=../../docs/task.schema.json
# Routing support tickets. This is what `burnish init tickets.csv` writes, with a better instruction
# and a search that two cores finish in minutes.
name: tickets
signature: "body -> label: Literal['account', 'billing', 'bug', 'feature']"
instruction: >-
  Label the support ticket. account: signing in, users and access. billing: payments and prices.
  bug: something is broken. feature: a wish for something new.

data:
  path: tickets.csv  # model-written and model-labelled
  columns: {body: Body, label: Label}

metric: exact_match

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct

search: {programs: [classifier], optimizers: [labelled, nearest]}
budget: {calls: 5000}
seed: 0
