/*
 * The input functions of a type. They must refuse input with an ordinary error, or make a
 * value that survives both of its external forms and that the other functions can use.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "fuzz.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

/* Reads text, or the binary form if binary is set. The input gets a block of its exact size. */
static Datum
read_value(Oid type, bool binary, const char *data, int size)
{
	char *copy = memcpy(palloc0(size + 1), data, size);
	StringInfoData message = {.data = copy, .len = size, .maxlen = size + 1};
	Oid function;
	Oid parameter;

	if (binary)
	{
		getTypeBinaryInputInfo(type, &function, &parameter);
		return OidReceiveFunctionCall(function, &message, parameter, -1);
	}
	pg_verifymbstr(copy, size, false);
	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, copy, parameter, -1);
}

static void
check_round_trips(Oid type, Datum value)
{
	Oid function;
	bool is_varlena;
	char *written;
	bytea *sent;

	getTypeOutputInfo(type, &function, &is_varlena);
	written = OidOutputFunctionCall(function, value);
	REQUIRE(
		datumIsEqual(value, read_value(type, false, written, (int) strlen(written)), false, -1));

	getTypeBinaryOutputInfo(type, &function, &is_varlena);
	sent = OidSendFunctionCall(function, value);
	REQUIRE(datumIsEqual(
		value, read_value(type, true, VARDATA(sent), (int) VARSIZE_ANY_EXHDR(sent)), false, -1));
}

/* Returns 0 if the input is refused as bad data. Any other error ends the run. */
static Datum
try_to_read(Oid type, bool binary, const uint8 *data, size_t size)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile Datum value = 0;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		value = read_value(type, binary, (const char *) data, (int) size);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return value;
}

/* check is a SQL function that takes a value of the type under test and must return true. */
void
fuzz_input(Oid check, bool binary, const uint8 *data, size_t size)
{
	Oid *types;
	int ntypes;
	Datum value;

	get_func_signature(check, &types, &ntypes);
	value = try_to_read(types[0], binary, data, size);
	if (value == 0)
		return;
	check_round_trips(types[0], value);
	REQUIRE(DatumGetBool(OidFunctionCall1(check, value)));
}
