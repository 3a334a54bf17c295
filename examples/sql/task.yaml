# yaml-language-server: $schema=../../docs/task.schema.json
# Questions on five small databases: Defog's sql-eval and defog-data (Apache-2.0), loaded into SQLite.
# convert.py writes the files that are named below. The check and the metric need no code of yours.
name: sql
signature: "database, tables, question -> sql"
instruction: Write one SQLite query that answers the question. Reply with only the query.

data:
  path: data/questions.jsonl
  split: {train: 0, validation: 45, test: 84}  # too few rows to spare any as demos
  group: none  # the next questions will be on these same databases

metric: sql
check:
  - sql: "data/{database}.sqlite"

models:
  task:
    model: local/HuggingFaceTB/SmolLM3-3B:q4_0
    max_tokens: 200
budget: {calls: 500}  # on two cores, a call takes about 12 seconds
seed: 0
