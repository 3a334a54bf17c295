# Routing support tickets, from a spreadsheet's CSV. Begun with `burnish init tickets.csv`.
name: tickets
signature: "ticket -> label: Literal['account', 'billing', 'bug', 'feature']"
instruction: >-
  Label the support ticket. account: signing in, users and access. billing: payments and prices.
  bug: something is broken. feature: a wish for something new.

data:
  path: tickets.csv  # model-written and model-labelled; make_rows.py builds it
  columns: {ticket: Body}

metric: exact_match

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 12
  feedback: {max_tokens: 40}
  optimizer: {max_tokens: 80}

# A label cannot be checked without knowing it, so here the model is its own critic.
search:
  programs: [direct, vote, self_refine]
  iterations: [1, 2]
  feedback: [actionable]
  optimizers: [bootstrap, self_refine]
budget: {calls: 2000}
seed: 0
