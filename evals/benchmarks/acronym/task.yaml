# SELF-REFINE's acronym generation. --data reads a TSV file with a Title column.
name: acronym
signature: "title -> acronym"
instruction: >-
  Coin an acronym from the letters of the title. It should be easy to say and spell, suit the title, and
  sound positive and familiar. Reply with the acronym only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

# The paper's measure is a blind A/B. The judge's score for each row is what a search can use.
metric: judge
judge: >-
  The acronym is one short word made from the title's letters, easy to say and spell, suited to the title,
  positive and familiar. A reply that is empty, or only repeats the title, gets the lowest score.
aspects:
  pronunciation: It is easy to say.
  spelling: It is easy to spell.
  relation: It is tied to the title.
  connotation: It has a positive ring.
  familiarity: It is, or sounds like, a well-known word.
scale: 5

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 16

search:
  programs: [direct, self_refine]
  iterations: [1, 2]
  feedback: [actionable] # add generic and none for the paper's ablation
  critic: [model] # the paper's critic is the model
  optimizers: []
seed: 0
