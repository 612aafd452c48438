/*
 * The library, the catalog and every shard must be of one release.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "job/version.h"
#include "util/arguments.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#define LIBRARY_VERSION "1.2.0"

/* Returns NULL if this database lacks the extension. */
static char *
catalog_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	char *version = NULL;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("pg_curate"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
		version = TextDatumGetCString(
			heap_getattr(row, Anum_pg_extension_extversion, RelationGetDescr(extensions), &isnull));
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

/* Reports, as a WARNING or an ERROR, that the extension has yet to be updated. */
void
check_catalog_version(int level)
{
	char *version = creating_extension ? NULL : catalog_version();

	if (version != NULL && strcmp(version, LIBRARY_VERSION) != 0)
		ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this database has pg_curate %s, but its library is of %s", version,
					   LIBRARY_VERSION),
				errdetail("Outputs can be read, but no operation can run."),
				errhint("Run ALTER EXTENSION pg_curate UPDATE."), errhidecontext(true));
}

PG_FUNCTION_INFO_V1(curate_library_version);
Datum
curate_library_version(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(LIBRARY_VERSION));
}

/* same_version(anything, version) is for a shard. A column as its argument takes it there. */
PG_FUNCTION_INFO_V1(curate_same_version);
Datum
curate_same_version(PG_FUNCTION_ARGS)
{
	wire_check(!PG_ARGISNULL(1));
	if (strcmp(text_to_cstring(PG_GETARG_TEXT_PP(1)), LIBRARY_VERSION) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this server has the library of pg_curate %s", LIBRARY_VERSION));
	check_catalog_version(ERROR);
	PG_RETURN_BOOL(true);
}
