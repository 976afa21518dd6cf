# Needs only Python 3.11 or later. uv is fetched into .tools if it is not on the PATH.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/.tools/uv/bin/uv)
RUN = "$(UV)" run --quiet
export UV

.PHONY: demo test test-slow lint docs bench drill uv

demo: uv
	$(RUN) --no-dev effortlab demo

test: uv
	$(RUN) pytest -n 2 -m "not slow"

test-slow: uv
	$(RUN) pytest -m slow

lint: uv
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# The pages are copied as they lie, so that the links between them hold on the site too.
docs: uv
	rm -rf .pages && mkdir .pages && cp -R *.md LICENSE docs .pages
	$(RUN) --only-group docs zensical build --clean --strict

bench: uv
	$(RUN) python -m tools.bench race

drill: uv
	$(RUN) python -m tools.drill

uv:
	@test -x "$(UV)" || "$(PYTHON)" -m pip install --quiet --target .tools/uv uv 2>/dev/null || \
		{ "$(PYTHON)" -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv; }
