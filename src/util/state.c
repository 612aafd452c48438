/*
 * The state of an aggregate that can be combined across servers.
 */
#include "postgres.h"

#include "util/state.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"

typedef struct State
{
	ExpandedObjectHeader header;
	StateWriter write;
	void *value;
	StringInfoData flat; /* between the questions for its size and for its bytes */
} State;

static void
forget_flat(State *state)
{
	if (state->flat.data != NULL)
		pfree(state->flat.data);
	state->flat.data = NULL;
}

/* The caller's memory may be a sort's, in which nothing can be freed since PostgreSQL 17. */
static Size
flat_size(ExpandedObjectHeader *header)
{
	State *state = (State *) header;

	if (state->flat.data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(header->eoh_context);
		MemoryContext scratch =
			AllocSetContextCreate(header->eoh_context, "pg_curate writer", ALLOCSET_DEFAULT_SIZES);
		StringInfoData flat;

		begin_varlena(&flat);
		MemoryContextSwitchTo(scratch);
		state->write(state->value, &flat);
		end_varlena(&flat);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(scratch);
		state->flat = flat;
	}
	return state->flat.len;
}

static void
flatten(ExpandedObjectHeader *header, void *result, Size size)
{
	State *state = (State *) header;

	wire_check(flat_size(header) == size);
	memcpy(result, state->flat.data, size);
	forget_flat(state);
}

static const ExpandedObjectMethods methods = {flat_size, flatten};

/* Returns the state in argument 0, or NULL before the first row. */
void *
state_argument(FunctionCallInfo fcinfo, StateWriter write)
{
	State *state;

	if (PG_ARGISNULL(0))
		return NULL;
	wire_check(VARATT_IS_EXTERNAL_EXPANDED(PG_GETARG_POINTER(0)));
	state = (State *) DatumGetEOHP(PG_GETARG_DATUM(0));
	wire_check(state->header.eoh_methods == &methods && state->write == write);
	forget_flat(state);
	return state->value;
}

/* Returns the memory for a new state. As a child of the aggregate's, it is never copied. */
MemoryContext
state_context(FunctionCallInfo fcinfo)
{
	return AllocSetContextCreate(aggregate_context(fcinfo), "pg_curate state",
								 ALLOCSET_START_SMALL_SIZES);
}

/* Makes a value in such memory the state in argument 0, and returns it. */
void *
state_begin(FunctionCallInfo fcinfo, StateWriter write, MemoryContext context, void *value)
{
	State *state = MemoryContextAllocZero(context, sizeof(State));

	EOH_init_header(&state->header, &methods, context);
	state->write = write;
	state->value = value;
	fcinfo->args[0] = (NullableDatum){EOHPGetRWDatum(&state->header), false};
	return value;
}
