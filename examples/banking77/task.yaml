# yaml-language-server: $schema=../../docs/task.schema.json
# Routing bank customers' messages to 77 intents: Banking77 (Casanueva et al., 2020; CC BY 4.0).
# Put train.csv and test.csv from github.com/PolyAI-LDN/task-specific-datasets in a folder named data, beside this file.
name: banking77
signature: intents.py:Route

data:
  train: data/train.csv
  test: data/test.csv
  limit: {validation: 100, test: 500}

metric: exact_match

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 120  # asked to reason, a model this small may go on until its context is full

concurrency: 4
seed: 0
