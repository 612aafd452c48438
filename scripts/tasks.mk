# Tasks for developers. docs/install.md describes them.
#
# Each task installs what it needs and then calls make again, because PGXS may
# not have existed when this make read the Makefile.

VENV = $(CURDIR)/build/venv/bin
IN_VENV = PATH="$(VENV):$$PATH"
C_FILES = $(shell find src test bench -name '*.[ch]' | sort)
SHELL_FILES = $(shell grep -rlIE '^.!.*\b(ba)?sh$$' .ci scripts test)

VERSIONS = 14 15 16 17 18
FUZZ_SECONDS = 600

export PG_CONFIG
MAKEFLAGS += --no-print-directory

# uv installs no bytecode, and PyTorch is too large to compile anew in every process.
unexport PYTHONDONTWRITEBYTECODE

# File names reach the demo through the environment, so neither make nor a shell reads them.
override CORPUS := $(value CORPUS)
override TARGET := $(value TARGET)
export CORPUS TARGET

.PHONY: test test-regress test-pgtap test-python test-versions lint lint-c lint-rest fuzz \
	demo bench bench-facts bench-evidence dist test-dist

test:
	scripts/setup test
	$(MAKE) test-regress test-pgtap test-python
	test/fuzz/run 10
	$(MAKE) lint

test-regress: stage
	scripts/server run $(MAKE) installcheck || { cat regression.diffs; exit 1; }

test-pgtap: stage
	scripts/server run pg_prove test/pgtap/*.sql

test-python: stage
	$(IN_VENV) pytest $(PYTEST_ARGS)

test-versions:
	scripts/setup test
	scripts/test-versions $(VERSIONS)

lint:
	scripts/setup test
	$(MAKE) lint-c lint-rest

lint-c:
	clang-format --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I {} \
		clang-tidy --quiet --warnings-as-errors='*' {} -- $(CPPFLAGS)

lint-rest: all
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	cd python && $(VENV)/mypy --strict
	shellcheck $(SHELL_FILES)
	$(VENV)/python scripts/check_install_script.py $(DATA_built)

fuzz:
	scripts/setup fuzz
	$(MAKE) stage
	test/fuzz/run $(FUZZ_SECONDS)

demo:
	scripts/setup demo
	$(MAKE) -s stage
	$(IN_VENV) scripts/server run python -m scripts.demo
	$(IN_VENV) scripts/server run python -m bench.facts.demo

bench: MODULE = speed
bench-facts: MODULE = facts
bench-evidence: MODULE = evidence
bench bench-facts bench-evidence:
	scripts/setup bench
	$(MAKE) -s stage
	$(IN_VENV) python -m bench.$(MODULE) $(BENCH_ARGS)

dist:
	scripts/setup dist
	scripts/dist

test-dist: dist
	scripts/test-dist
