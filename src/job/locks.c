/*
 * Locking views, which LOCK TABLE cannot do without locking all that they read.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "util/wire.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#define TRIES 20
#define PAUSE_MICROSECONDS 2000

static void
check_owner(Oid view)
{
#if PG_VERSION_NUM >= 160000
	bool owned = object_ownercheck(RelationRelationId, view, GetUserId());
#else
	bool owned = pg_class_ownercheck(view, GetUserId());
#endif

	if (!owned)
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, get_rel_name(view));
}

static bool
try_lock(Oid view)
{
	for (int i = 0; i < TRIES; i++)
	{
		if (ConditionalLockRelationOid(view, AccessExclusiveLock))
			return true;
		CHECK_FOR_INTERRUPTS();
		pg_usleep(PAUSE_MICROSECONDS);
	}
	return false;
}

/*
 * Shuts readers out of some views. To wait for one while holding another could deadlock with a
 * reader, so whenever one is busy this lets go and starts from it.
 */
PG_FUNCTION_INFO_V1(curate_lock_views);
Datum
curate_lock_views(PG_FUNCTION_ARGS)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(0);
	const Oid *views = (const Oid *) ARR_DATA_PTR(array);
	int nviews = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	int first = 0;
	int held = 0;

	wire_check(!array_contains_nulls(array));
	for (int i = 0; i < nviews; i++)
		check_owner(views[i]);
	while (held < nviews)
	{
		int next = (first + held) % nviews;

		if (held == 0)
			LockRelationOid(views[next], AccessExclusiveLock);
		else if (!try_lock(views[next]))
		{
			while (held > 0)
				UnlockRelationOid(views[(first + --held) % nviews], AccessExclusiveLock);
			first = next;
			continue;
		}
		held++;
	}
	PG_RETURN_VOID();
}

/* Takes the lock that parsing a query of a relation takes, which needs no privilege either. */
PG_FUNCTION_INFO_V1(curate_lock_as_reader);
Datum
curate_lock_as_reader(PG_FUNCTION_ARGS)
{
	LockRelationOid(PG_GETARG_OID(0), AccessShareLock);
	PG_RETURN_VOID();
}
