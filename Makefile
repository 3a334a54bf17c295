PYTHON ?= python3
BIN := .venv/bin
LAYERS := optimizers evals programs signatures models runtime
TREE ?= build/tree

.PHONY: types
# mypy and import-linter cannot follow setuptools' package-dir mapping, so they read a tree of links.
types:
	rm -rf $(TREE) && mkdir -p $(TREE)/burnish
	ln -s $(CURDIR)/compiler/* $(addprefix $(CURDIR)/,$(LAYERS)) $(TREE)/burnish/
	cd $(TREE) && $(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p burnish
	cd $(TREE) && $(CURDIR)/$(BIN)/lint-imports --config $(CURDIR)/pyproject.toml --no-cache
