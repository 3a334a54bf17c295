# yaml-language-server: $schema=../../docs/task.schema.json
# The demo: appointment reminders by text message, on a 360M model that runs on two CPU cores.
name: reminders
signature: "name, visit, place, day, time -> message"
instruction: >-
  Write a text message that reminds the customer of their booking. Greet them by name, and give the visit, place, day
  and time. Add no other facts. Use one line of at most 160 characters.

data:
  path: bookings.csv  # no labels; make_rows.py draws them
  split: {train: 12, validation: 20, test: 40}

metric: checks.py:fit_to_send
check: checks.py:sendable

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 56

# A small search, so that it ends in minutes. Without this section burnish tries about 90 candidates.
search:
  programs: [self_refine]
  iterations: [1]
  feedback: [actionable, generic]
  critic: [check]
  samples: [3]
  optimizers: [self_refine]
seed: 0
