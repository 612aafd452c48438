/*
 * PostgreSQL's sort of single values, which spills beyond work_mem, in one form for all versions.
 */
#ifndef CURATE_DATUM_SORT_H
#define CURATE_DATUM_SORT_H

#include "miscadmin.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

/* Only a sort that is rescannable can be read twice. */
static inline Tuplesortstate *
datum_sort_begin(Oid type, bool rescannable)
{
	return tuplesort_begin_datum(type, lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr,
								 InvalidOid, false, work_mem, NULL, rescannable);
}

/* A value that is passed by reference is the caller's to free. */
static inline bool
datum_sort_next(Tuplesortstate *sort, Datum *value)
{
	bool isnull;

	CHECK_FOR_INTERRUPTS();
#if PG_VERSION_NUM >= 160000
	return tuplesort_getdatum(sort, true, true, value, &isnull, NULL);
#else
	return tuplesort_getdatum(sort, true, value, &isnull, NULL);
#endif
}

#endif
