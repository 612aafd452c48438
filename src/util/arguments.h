/*
 * Unpacking the arguments and packing the results of SQL functions.
 */
#ifndef CURATE_ARGUMENTS_H
#define CURATE_ARGUMENTS_H

#include "fmgr.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "text/hash.h"
#include "text/tokenizer.h"
#include "util/wire.h"

/* The contents of a text or bytea. */
static inline Bytes
datum_bytes(Datum datum)
{
	struct varlena *value = PG_DETOAST_DATUM_PACKED(datum);

	return (Bytes){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

#define GETARG_BYTES(n) datum_bytes(PG_GETARG_DATUM(n))

/* The result of an aggregate's step that leaves the state as it is. */
static inline Datum
skip_row(FunctionCallInfo fcinfo)
{
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

extern Tokenizer tokenizer_argument(FunctionCallInfo fcinfo, int n);
extern struct varlena *repeated_argument(FunctionCallInfo fcinfo, int n);
extern MemoryContext query_context(FunctionCallInfo fcinfo);
extern void **query_extra(FunctionCallInfo fcinfo);
extern MemoryContext aggregate_context(FunctionCallInfo fcinfo);

extern void begin_varlena(StringInfo buffer);
extern Datum end_varlena(StringInfo buffer);
extern Datum hash_datum(Hash128 hash);

extern void begin_rows(FunctionCallInfo fcinfo);
extern void put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);
extern Datum one_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

#endif
