/*
 * pg_curate: corpus curation by unigram cross-entropy and by training loss.
 *
 * Includes run one way: operations and functions -> job -> types -> uce -> util -> text.
 * docs/architecture.md is the map.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "fmgr.h"
#include "job/key_order.h"
#include "job/pushdown.h"
#include "job/version.h"

PG_MODULE_MAGIC;

#if PG_VERSION_NUM < 160000
void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */
#endif

void
_PG_init(void)
{
	pushdown_install_hook();
	key_order_install_hook();
	/* The SQL of an older release may ask for a function that this library no longer has. */
	if (IsTransactionState() && !IsParallelWorker())
		check_catalog_version(WARNING);
}
