# Tasks for developers. docs/install.md describes them.
#
# Each task installs what it needs and then calls make again, because PGXS may
# not have existed when this make read the Makefile.

VENV = $(CURDIR)/build/venv/bin
IN_VENV = PATH="$(VENV):$$PATH"
C_FILES = $(shell find src test bench -name '*.[ch]' | sort)
SHELL_FILES = $(shell grep -rlIE '^.!.*\b(ba)?sh$$' .ci scripts test)

SETTINGS = scripts/settings
RUFF = $(VENV)/ruff --config $(SETTINGS)/ruff.toml

# Objects, and an installation for the throw-away servers of scripts/server.
OBJECTS = $(CURDIR)/build/objects
PG_CURATE_STAGE ?= $(CURDIR)/build/stage
IN_OBJECTS = $(MAKE) -C '$(OBJECTS)' -f '$(CURDIR)/Makefile' VPATH='$(CURDIR)'

# Each file of tests stays in one process, since its fixtures may be costly.
IN_PARALLEL = --numprocesses auto --maxprocesses 4 --dist loadfile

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

.PHONY: stage test test-regress test-pgtap test-python test-versions format lint lint-c lint-rest \
	fuzz demo bench bench-facts bench-evidence dist test-dist

# What a plain "make" left among the sources would be taken for this build's.
stage:
	rm -f $(OBJS) $(shlib) $(DATA_built)
	mkdir -p $(addprefix '$(OBJECTS)'/,$(sort $(dir $(OBJS))))
	ln -sfn '$(CURDIR)/expected' '$(OBJECTS)/expected'
	+$(IN_OBJECTS) install DESTDIR='$(PG_CURATE_STAGE)'

test:
	scripts/setup test
	$(MAKE) test-regress test-pgtap test-python
	PG_CURATE_TEST_DEVICE=cpu $(MAKE) test-python PYTEST_ARGS=python/tests/gpu
	test/fuzz/run 10
	$(MAKE) lint

test-regress: stage
	scripts/server run $(IN_OBJECTS) installcheck || { cat '$(OBJECTS)/regression.diffs'; exit 1; }

test-pgtap: stage
	scripts/server run pg_prove test/pgtap/*.sql

test-python: stage
	$(IN_VENV) pytest -c $(SETTINGS)/pytest.ini --rootdir . \
		$(or $(PYTEST_ARGS),$(IN_PARALLEL) test/server python/tests)

test-versions:
	scripts/setup test
	scripts/test-versions $(VERSIONS)

format:
	clang-format --style=file:$(SETTINGS)/clang-format.yaml -i $(C_FILES)
	$(RUFF) format

lint:
	scripts/setup test
	$(MAKE) lint-c lint-rest

lint-c:
	clang-format --style=file:$(SETTINGS)/clang-format.yaml --dry-run --Werror $(C_FILES)
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I {} \
		clang-tidy --quiet --config-file=$(SETTINGS)/clang-tidy.yaml {} -- $(CPPFLAGS)

lint-rest: stage
	$(RUFF) check
	$(RUFF) format --check
	cd python && $(VENV)/mypy --strict
	shellcheck $(SHELL_FILES)
	$(VENV)/python scripts/check_install_script.py '$(OBJECTS)/pg_curate--$(EXTVERSION).sql'

fuzz:
	scripts/setup fuzz
	$(MAKE) stage
	test/fuzz/run $(FUZZ_SECONDS)

demo:
	@scripts/setup demo
	@$(MAKE) -s stage
	@$(IN_VENV) scripts/server run python -m scripts.demo
	@scripts/setup training
	@$(IN_VENV) scripts/server run python -m bench.facts.demo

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
