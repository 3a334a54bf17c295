# yaml-language-server: $schema=../../docs/task.schema.json
# Can anything cheaper replace a 1.7B model on Banking77? task.yaml says where the rows come from.
# A price is the processor time of a million tokens, by benchmarks/engine.py, at $0.04 for an hour of one core.
name: banking77_cheaper
signature: intents.py:Route

data:
  train: data/train.csv
  test: data/test.csv
  limit: {validation: 100, test: 200}

metric: exact_match

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-1.7B-Instruct:q4_0
    price: {input: 0.41, output: 0.67}
  alternatives:
    small:
      model: local/HuggingFaceTB/SmolLM2-360M-Instruct
      price: {input: 0.11, output: 0.28}
margin: 0.05

search:
  programs: [classifier, cascade]
  optimizers: [nearest]
  shots: [4]
  samples: [3]
budget: {usd: 1}
concurrency: 4
seed: 0
