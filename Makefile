# Where the sources are. Developers' tasks run this file from a folder under build/.
SOURCE := $(dir $(firstword $(MAKEFILE_LIST)))
sources = $(sort $(patsubst $(SOURCE)%,%,$(wildcard $(addprefix $(SOURCE),$(1)))))

EXTENSION = pg_curate
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(SOURCE)pg_curate.control)

MODULE_big = pg_curate
OBJS = $(patsubst %.c,%.o,$(call sources,src/*.c src/*/*.c src/*/*/*.c))

# The install script is these files, in this order. An update keeps the types of the values that
# users' columns hold, and defines the layer anew.
TYPES_1_0 = sql/schema.sql $(patsubst %,sql/types/%.sql,text unigram imprint summary)
TYPES_1_1 = $(patsubst %,sql/types/%.sql,order quality)
CORE = keys relations stored_calls effects records job options citus shards plan listings scan rules \
	inputs costs scope only_new claim decide view publish run manage
LAYER_SQL = $(CORE:%=sql/core/%.sql) sql/targets.sql sql/formats.sql \
	$(call sources,sql/functions/*.sql) $(call sources,sql/operations/*.sql)
DATA_built = $(patsubst %,pg_curate--%$(EXTVERSION).sql,1.0.0-- 1.1.0--) pg_curate--$(EXTVERSION).sql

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

pg_curate--$(EXTVERSION).sql: $(TYPES_1_0) $(TYPES_1_1) $(LAYER_SQL) sql/grants.sql
	cat $^ > $@

REPLACING = sed -E 's/^CREATE (FUNCTION|VIEW) /CREATE OR REPLACE \1 /'
pg_curate--1.0.0--$(EXTVERSION).sql: sql/updates/before.sql $(TYPES_1_1) $(LAYER_SQL) sql/updates/after.sql
	$(REPLACING) $^ > $@
pg_curate--1.1.0--$(EXTVERSION).sql: sql/updates/before.sql $(LAYER_SQL) sql/updates/after.sql
	$(REPLACING) $^ > $@

ifeq ($(SOURCE),./)
include scripts/tasks.mk
endif
