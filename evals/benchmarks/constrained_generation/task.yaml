# SELF-REFINE's constrained generation: use 20 to 30 concepts in a sentence. --data reads CommonGen-Hard
# (Madaan et al., Apache-2.0, from CommonGen by Lin et al.).
name: constrained_generation
signature: "concepts -> sentence"
instruction: >-
  Write one long sentence that makes sense and uses every one of the given words, in any order and any
  form. Do not just list the words. Reply with the sentence only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

metric: scoring.py:covered # the mean share; scoring.py:all_covered gives the all-covered rate
check: scoring.py:uses_every_concept # names the missing words
aspects:
  coverage: Every given word is used. Name those that are missing.
  common_sense: The sentence describes something that could happen.
scale: 10

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 128

search:
  programs: [direct, best_of_n, self_refine]
  iterations: [1, 2]
  feedback: [actionable] # add generic and none for the paper's ablation
  critic: [check, model, both] # the paper's critic is the model
  optimizers: []
seed: 0
