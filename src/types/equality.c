/*
 * Equality, order and hashing of both types, whose equal content has equal bytes.
 */
#include "postgres.h"

#include "util/arguments.h"
#include "utils/fmgrprotos.h"

static bool
same_bytes(FunctionCallInfo fcinfo)
{
	return DatumGetBool(DirectFunctionCall2(byteaeq, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)));
}

PG_FUNCTION_INFO_V1(curate_equal);
Datum
curate_equal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(same_bytes(fcinfo));
}

PG_FUNCTION_INFO_V1(curate_not_equal);
Datum
curate_not_equal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(!same_bytes(fcinfo));
}

/* The order of the stored bytes means nothing, but DISTINCT in an aggregate has to sort. */
static int32
byte_order(FunctionCallInfo fcinfo)
{
	return DatumGetInt32(DirectFunctionCall2(byteacmp, PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)));
}

PG_FUNCTION_INFO_V1(curate_order);
Datum
curate_order(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(byte_order(fcinfo));
}

PG_FUNCTION_INFO_V1(curate_less);
Datum
curate_less(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(byte_order(fcinfo) < 0);
}

PG_FUNCTION_INFO_V1(curate_less_or_equal);
Datum
curate_less_or_equal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(byte_order(fcinfo) <= 0);
}

PG_FUNCTION_INFO_V1(curate_greater_or_equal);
Datum
curate_greater_or_equal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(byte_order(fcinfo) >= 0);
}

PG_FUNCTION_INFO_V1(curate_greater);
Datum
curate_greater(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(byte_order(fcinfo) > 0);
}

PG_FUNCTION_INFO_V1(curate_hash);
Datum
curate_hash(PG_FUNCTION_ARGS)
{
	struct varlena *value = PG_GETARG_VARLENA_PP(0);
	uint32 hash = (uint32) hash_64(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), 0);

	PG_FREE_IF_COPY(value, 0);
	PG_RETURN_UINT32(hash);
}
