/*
 * Keys and groups as bytes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "job/keys.h"
#include "port/pg_bswap.h"
#include "util/draw.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/uuid.h"

static Bytes
integer_bytes(int64 value)
{
	uint64 *bytes = palloc(sizeof(uint64));

	*bytes = pg_hton64((uint64) value ^ UINT64CONST(1) << 63);
	return (Bytes){(const char *) bytes, sizeof(uint64)};
}

/* Minus zero equals zero, and every NaN equals every other. */
static Bytes
float_bytes(double value)
{
	int64 bits = 0;

	if (isnan(value))
		bits = -1;
	else if (value != 0)
		memcpy(&bits, &value, sizeof(bits));
	return integer_bytes(bits);
}

char *
value_text(Datum value, Oid type)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	return OidOutputFunctionCall(function, value);
}

static Bytes
other_bytes(Datum value, Oid type)
{
	Oid function;
	bool is_varlena;
	char *text;

	/* The text of a date depends on DateStyle, and the binary form of a label on client_encoding.
	 */
	if (get_typlen(type) > 0 && !type_is_enum(type) && type != NAMEOID)
	{
		getTypeBinaryOutputInfo(type, &function, &is_varlena);
		return datum_bytes(PointerGetDatum(OidSendFunctionCall(function, value)));
	}
	text = type == NUMERICOID ? numeric_normalize(DatumGetNumeric(value)) : value_text(value, type);
	return (Bytes){text, strlen(text)};
}

/*
 * Returns bytes that are the same for equal values on every node. For the types of a key they also
 * sort as the values do, and digests and draws depend on them, so those can never change.
 */
Bytes
value_bytes(Datum value, Oid base_type)
{
	switch (base_type)
	{
		case INT2OID:
			return integer_bytes(DatumGetInt16(value));
		case INT4OID:
			return integer_bytes(DatumGetInt32(value));
		case INT8OID:
			return integer_bytes(DatumGetInt64(value));
		case UUIDOID:
			return (Bytes){DatumGetPointer(value), UUID_LEN};
		case TEXTOID:
		case VARCHAROID:
		case BYTEAOID:
			return datum_bytes(value);
		case BPCHAROID:
			return datum_bytes(DirectFunctionCall1(rtrim1, value));
		case FLOAT4OID:
			return float_bytes(DatumGetFloat4(value));
		case FLOAT8OID:
			return float_bytes(DatumGetFloat8(value));
		default:
			return other_bytes(value, base_type);
	}
}

void
check_key(bool isnull)
{
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("corpus has a NULL key"),
				errhint("Name a unique column without NULLs in id_column."));
}

/* Returns the type of a function's first argument, which may be any. It uses fn_extra. */
Oid
argument_base_type(FunctionCallInfo fcinfo)
{
	Oid *type = fcinfo->flinfo->fn_extra;

	if (type == NULL)
	{
		Oid base_type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 0));

		type = fcinfo->flinfo->fn_extra = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Oid));
		*type = base_type;
	}
	return *type;
}

PG_FUNCTION_INFO_V1(curate_bytes);
Datum
curate_bytes(PG_FUNCTION_ARGS)
{
	Bytes bytes = value_bytes(PG_GETARG_DATUM(0), argument_base_type(fcinfo));

	PG_RETURN_BYTEA_P(cstring_to_text_with_len(bytes.data, (int) bytes.size));
}

/* hash_on(hash, bytes) adds a value, or a NULL, to a hash. Decisions store the result. */
PG_FUNCTION_INFO_V1(curate_hash_on);
Datum
curate_hash_on(PG_FUNCTION_ARGS)
{
	uint64 seed = PG_ARGISNULL(0) ? 0 : PG_GETARG_INT64(0);
	Bytes value = PG_ARGISNULL(1) ? (Bytes){"", 0} : GETARG_BYTES(1);

	PG_RETURN_INT64((int64) hash_64(value.data, value.size, seed + PG_ARGISNULL(1)));
}

typedef struct ValueType
{
	Oid base_type;
	bool is_array;
} ValueType;

/* Most rows have no edits, and writing out their empty arrays would be most of a digest's work. */
static Bytes
hashed_bytes(Datum value, ValueType type)
{
	if (type.is_array && AARR_NDIM(DatumGetAnyArrayP(value)) == 0)
		return (Bytes){"{}", 2};
	return value_bytes(value, type.base_type);
}

/* hash_values(hash, value...) is hash_on() of the bytes() of each value in turn. */
PG_FUNCTION_INFO_V1(curate_hash_values);
Datum
curate_hash_values(PG_FUNCTION_ARGS)
{
	ValueType *types = fcinfo->flinfo->fn_extra;
	uint64 hash = PG_ARGISNULL(0) ? 0 : PG_GETARG_INT64(0);

	if (types == NULL)
	{
		types = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, PG_NARGS() * sizeof(ValueType));
		for (int i = 1; i < PG_NARGS(); i++)
		{
			Oid type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, i));

			/* An oidvector is an array too, but is written in another way. */
			types[i] = (ValueType){type, get_array_type(get_element_type(type)) == type};
		}
		fcinfo->flinfo->fn_extra = types;
	}
	for (int i = 1; i < PG_NARGS(); i++)
	{
		Bytes value = PG_ARGISNULL(i) ? (Bytes){"", 0} : hashed_bytes(PG_GETARG_DATUM(i), types[i]);

		hash = hash_64(value.data, value.size, hash + PG_ARGISNULL(i));
	}
	PG_RETURN_INT64((int64) hash);
}

/* Returns an operation's random number for a seed and a key. */
PG_FUNCTION_INFO_V1(curate_draw);
Datum
curate_draw(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(draw(draw_stream(GETARG_BYTES(0), PG_GETARG_INT64(1)), GETARG_BYTES(2), 0, 0));
}
