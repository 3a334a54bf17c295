PYTHON ?= python3
BIN := .venv/bin
LAYERS := optimizers evals programs signatures models config runtime
TREE ?= build/tree

.PHONY: demo test lint types format

demo: .venv/.local ## Compile the demo on a small model, with no key and no server
	$(BIN)/burnish compile examples/demo/task.yaml --out runs/demo

test: .venv/.dev lint ## Everything that CI runs
	$(BIN)/python -m compileall -q compiler $(LAYERS)  # the tests start the command hundreds of times
	$(BIN)/pytest -n 2 --dist loadfile -m "not real_model"
	$(BIN)/pytest -m real_model

lint: .venv/.dev types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

format: .venv/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# mypy and import-linter cannot follow setuptools' package-dir mapping, so they read a tree of links.
types: .venv/.dev
	rm -rf $(TREE) && mkdir -p $(TREE)/burnish
	for path in compiler/* $(LAYERS); do ln -s "$(CURDIR)/$$path" $(TREE)/burnish/; done
	cd $(TREE) && "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" --cache-dir "$(CURDIR)/.mypy_cache" -p burnish
	cd $(TREE) && "$(CURDIR)/$(BIN)/lint-imports" "$(CURDIR)/pyproject.toml" --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[local]"
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[embeddings,local,postgres,serve,train,dev]"
	touch $@ .venv/.local
