/*
 * pg_curate: corpus curation by unigram cross-entropy and by training loss.
 *
 * Includes run one way: ops -> types -> stats -> text. The last two use neither
 * fmgr nor SPI. docs/architecture.md is the map.
 */
#include "postgres.h"

#include "fmgr.h"

PG_MODULE_MAGIC;
