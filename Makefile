# Where the sources are. Developers' tasks run this file from a folder under build/.
SOURCE := $(dir $(firstword $(MAKEFILE_LIST)))
sources = $(sort $(patsubst $(SOURCE)%,%,$(wildcard $(addprefix $(SOURCE),$(1)))))

EXTENSION = pg_curate
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(SOURCE)pg_curate.control)

MODULE_big = pg_curate
OBJS = $(patsubst %.c,%.o,$(call sources,src/*.c src/*/*.c src/*/*/*.c))

# The install script is these files, in this order. An update keeps the values that users' columns
# hold, and defines the layer anew.
VALUES_SQL = sql/schema.sql $(patsubst %,sql/types/%.sql,text unigram imprint) sql/summary.sql
CORE = keys relations views records job costs shards listings scan claim publish replace only_new \
	run manage chains
LAYER_SQL = $(filter-out $(VALUES_SQL),$(call sources,sql/types/*.sql)) $(CORE:%=sql/core/%.sql) \
	$(call sources,sql/functions/*.sql) $(call sources,sql/operations/*.sql) \
	sql/updates/signatures.sql
DATA_built = pg_curate--$(EXTVERSION).sql pg_curate--1.0.0--1.1.0.sql
DATA = $(call sources,sql/updates/pg_curate--*.sql)

REGRESS = $(basename $(notdir $(call sources,test/sql/*.sql)))
REGRESS_OPTS = --inputdir=$(SOURCE)test --load-extension=pg_curate --encoding=UTF8 --no-locale

# ICU comes from pkg-config because the server may have been built without it.
PG_CPPFLAGS = -I$(SOURCE)src $(shell pkg-config --cflags icu-uc libxxhash)
SHLIB_LINK = $(shell pkg-config --libs icu-uc) -lm
ifeq ($(shell uname -s),Linux)
SHLIB_LINK += -Wl,--version-script=$(SOURCE)src/exports.map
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

$(OBJS): $(call sources,src/*/*.h src/*/*/*.h)

pg_curate--$(EXTVERSION).sql: $(VALUES_SQL) $(LAYER_SQL) sql/grants.sql
	cat $^ > $@

pg_curate--1.0.0--1.1.0.sql: sql/updates/1.0.0-before.sql $(LAYER_SQL) sql/updates/1.0.0-after.sql
	sed -E 's/^CREATE (FUNCTION|VIEW) /CREATE OR REPLACE \1 /' $^ > $@

ifeq ($(SOURCE),./)
include scripts/tasks.mk
endif
