# Self-Questioning's Toy-Story task (Lanchantin et al.): chain facts about a static world. The rows are
# generated from the seed; test questions need 3 or 4 facts, and the others 1 or 2.
name: toy_story
signature: "context, question -> answer"
instruction: >-
  Answer the question from the facts in the context. People who are together share a place. A thing is
  where its holder is. Whoever has a container has what is inside it, and the other way round. Answer in
  one short sentence.

# `burnish bench toy_story --out DIR` writes these files.
data:
  train: train.jsonl
  validation: validation.jsonl
  test: test.jsonl

metric: scoring.py:answered_correctly

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 48

search:
  programs: [direct, scratchpad, self_questioning]
  optimizers: []
seed: 0
