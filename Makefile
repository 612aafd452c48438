EXTENSION = pg_curate
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pg_curate.control)

MODULE_big = pg_curate
OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))

# The install script is these files, in this order.
TOPICS = schema text unigram imprint relations domains losses records job \
	shards uce_filter prune decontaminate dedup sample publish replace manage operations
DATA_built = sql/pg_curate--$(EXTVERSION).sql
DATA = $(wildcard sql/pg_curate--*--*.sql)

# pg_regress looks in sql/ first, so no test may share its name with a topic.
REGRESS = $(sort $(basename $(notdir $(wildcard test/sql/*.sql))))
REGRESS_OPTS = --inputdir=test --load-extension=pg_curate --encoding=UTF8 --no-locale

# ICU comes from pkg-config because the server may have been built without it.
PG_CPPFLAGS = -Isrc $(shell pkg-config --cflags icu-uc libxxhash)
SHLIB_LINK = $(shell pkg-config --libs icu-uc) -lm
ifeq ($(shell uname -s),Linux)
SHLIB_LINK += -Wl,--version-script=src/exports.map
endif
# Fused multiply-add would make scores differ between processors.
PG_CFLAGS = -ffp-contract=off
# The JIT has nothing to gain from inlining these functions, so clang is not needed.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifneq ($(wildcard $(PGXS)),)
include $(PGXS)
else
all install installcheck:
	$(error PGXS was not found; install PostgreSQL's server development files, or set PG_CONFIG)
endif

$(OBJS): $(wildcard src/*/*.h)

$(DATA_built): $(TOPICS:%=sql/%.sql)
	cat $^ > $@

# An installation for the throw-away servers of scripts/server.
PG_CURATE_STAGE ?= $(CURDIR)/build/stage
.PHONY: stage
stage: all
	$(MAKE) install DESTDIR='$(PG_CURATE_STAGE)'

include scripts/tasks.mk
