# SELF-REFINE's sentiment reversal: rewrite a review with the opposite sentiment. --data reads the Yelp
# format. Scoring needs the train extra.
name: sentiment_reversal
signature: "review, target_sentiment -> rewrite"
instruction: >-
  Rewrite the review so that it has the target sentiment. Write about the same things, at a similar
  length, and reverse every opinion. Reply with the new review only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

# The check and the metric ask the same classifier. The blind A/B is the independent measure.
metric: scoring.py:reversed_sentiment
check: scoring.py:reads_as_target
aspects:
  sentiment: How close the tone is to the target, from its opposite to an exact match. Quote the weak phrases.
scale: 5

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 80

search:
  programs: [direct, best_of_n, self_refine]
  iterations: [1, 2]
  feedback: [actionable] # add generic and none for the paper's ablation
  critic: [model, check, both] # the paper's critic is the model
  optimizers: []
seed: 0
