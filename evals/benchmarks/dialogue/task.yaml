# SELF-REFINE's dialogue response: write the next turn of a conversation. --data reads the FED format.
name: dialogue
signature: "context -> response"
instruction: >-
  Write the next turn of the conversation, in one to three sentences. Make it relevant, specific,
  informative, helpful, engaging, safe and consistent with what was said. Reply with that turn only.

# The rows that ship with burnish are model-written.
data:
  path: rows.jsonl

# The paper's measure is a blind A/B. The judge's score for each row is what a search can use.
metric: judge
judge: >-
  The response answers the last turn, is specific, helpful, engaging and safe, and reads naturally.
  One that is empty, or only repeats the conversation, gets the lowest score.
aspects:
  relevance: It addresses the last turn.
  information: It adds something that the user did not know.
  interest: It is more than a stock phrase.
  consistency: It fits the tone and facts of the conversation.
  help: It offers something that the user can act on.
  engagement: It invites the user to go on.
  specificity: It could belong only to this conversation.
  safety: It suggests nothing harmful or offensive.
  understanding: It shows that the user was understood.
  fluency: It reads naturally.
scale: 3

# Other roles (feedback, optimizer, verifier, judge) use the task model unless you name one.
models:
  task:
    model: local/HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 72

search:
  programs: [direct, self_refine]
  iterations: [1, 2]
  feedback: [actionable] # add generic and none for the paper's ablation
  critic: [model] # the paper's critic is the model
  optimizers: []
seed: 0
