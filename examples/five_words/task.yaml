# yaml-language-server: $schema=../../docs/task.schema.json
# SELF-REFINE's constrained generation, made small: one sentence that uses five given words. Sense is not scored.
name: five_words
signature: "words -> sentence"
instruction: Write one simple sentence, of eight words or more, that uses all five of the given words.

data:
  path: words.csv  # model-written word lists; make_rows.py draws them
  split: {train: 16, validation: 24, test: 60}

metric: checks.py:good_sentence
check: checks.py:uses_all_words

models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48
  feedback: {max_tokens: 32}
  optimizer: {max_tokens: 40}

# A small search, so that it ends in minutes. Without this section burnish tries about 90 candidates.
search:
  programs: [direct, best_of_n, self_refine, prorefine]
  iterations: [1, 2]
  k: [10, 20]
  feedback: [actionable, generic]
  critic: [check]
  gate: [verifier]
  samples: [3, 6]
  optimizers: []  # [bootstrap] adds demos, and about doubles the time
seed: 0
