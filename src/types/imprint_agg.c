/*
 * The aggregates imprint_agg, uce_agg and sum. They share a state, whose size depends on the
 * target alone.
 */
#include "postgres.h"

#include "types/imprint.h"
#include "types/target.h"
#include "util/count.h"

typedef struct ImprintState
{
	Target *target;
	int64 total;
	int64 counts_by_id[FLEXIBLE_ARRAY_MEMBER];
} ImprintState;

static ImprintState *
state_create(Target *target, MemoryContext context)
{
	ImprintState *state = MemoryContextAllocZero(
		context, sizeof(ImprintState) + (target->unigram->nwords + 1) * sizeof(int64));

	target_pin(target, context);
	state->target = target;
	return state;
}

/* Returns the state in argument 0, made on the first row, for more counts of this target. */
static ImprintState *
state_for(FunctionCallInfo fcinfo, const Unigram *target)
{
	ImprintState *state;

	if (PG_ARGISNULL(0))
		return state_create(target_get(target), aggregate_context(fcinfo));
	state = (ImprintState *) PG_GETARG_POINTER(0);
	check_same_target(state->target->unigram, target);
	return state;
}

static Counts
state_counts(const ImprintState *state)
{
	return (Counts){state->counts_by_id + 1, state->total};
}

static ImprintState *
state_add(ImprintState *state, Counts counts)
{
	/* No count is above its total, so checking the totals is enough. */
	state->total = add_counts(state->total, counts.total);
	for (int32 i = 0; i < state->target->unigram->nwords; i++)
		state->counts_by_id[i + 1] += counts.of[i];
	return state;
}

/* A fourth argument, unless it is NULL, says how many of the text's words to count. */
PG_FUNCTION_INFO_V1(curate_imprint_agg_step);
Datum
curate_imprint_agg_step(PG_FUNCTION_ARGS)
{
	int64 most = PG_NARGS() > 3 && !PG_ARGISNULL(3) ? PG_GETARG_INT64(3) : PG_INT64_MAX;
	ImprintState *state;
	Bytes text;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	/* A target counted from no rows is NULL, and a NULL result would hide that mistake. */
	if (PG_ARGISNULL(2))
		report_empty_target();
	state = state_for(fcinfo, unigram_open(repeated_argument(fcinfo, 2)));
	text = GETARG_BYTES(1);
	state->total += vocabulary_count_first(target_vocabulary(state->target), text.data, text.size,
										   most, state->counts_by_id);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_imprint_sum_step);
Datum
curate_imprint_sum_step(PG_FUNCTION_ARGS)
{
	const Imprint *imprint;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	imprint = GETARG_IMPRINT(1);
	PG_RETURN_POINTER(
		state_add(state_for(fcinfo, imprint_target(imprint)), imprint_coverage(imprint).corpus));
}

PG_FUNCTION_INFO_V1(curate_imprint_combine);
Datum
curate_imprint_combine(PG_FUNCTION_ARGS)
{
	const ImprintState *other;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	other = (const ImprintState *) PG_GETARG_POINTER(1);
	PG_RETURN_POINTER(state_add(state_for(fcinfo, other->target->unigram), state_counts(other)));
}

/* Returns the imprint, which is also the serialised state. */
PG_FUNCTION_INFO_V1(curate_imprint_final);
Datum
curate_imprint_final(PG_FUNCTION_ARGS)
{
	const ImprintState *state = (const ImprintState *) PG_GETARG_POINTER(0);

	PG_RETURN_POINTER(imprint_make(state->target->unigram, state_counts(state)));
}

PG_FUNCTION_INFO_V1(curate_imprint_deserialize);
Datum
curate_imprint_deserialize(PG_FUNCTION_ARGS)
{
	/* A bytea in a tuple is aligned for integers only, and a copy for anything. */
	const Imprint *imprint = imprint_open(PG_GETARG_BYTEA_P_COPY(0));

	PG_RETURN_POINTER(
		state_add(state_create(target_get(imprint_target(imprint)), CurrentMemoryContext),
				  imprint_coverage(imprint).corpus));
}

/*
 * The state of uce_agg as a worker sends it: the target's outline, and only the counts that are not
 * zero. With thousands of groups, whole imprints would take longer to send than the text to count.
 */
PG_FUNCTION_INFO_V1(curate_uce_serialize);
Datum
curate_uce_serialize(PG_FUNCTION_ARGS)
{
	const ImprintState *state = (const ImprintState *) PG_GETARG_POINTER(0);
	int32 nwords = state->target->unigram->nwords;
	StringInfoData output;

	begin_varlena(&output);
	put_bytes(&output, target_outline(state->target));
	put_number(&output, state->total);
	for (int32 id = 1, previous = 0; id <= nwords; id++)
	{
		if (state->counts_by_id[id] == 0)
			continue;
		put_number(&output, id - previous);
		put_number(&output, state->counts_by_id[id]);
		previous = id;
	}
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_uce_deserialize);
Datum
curate_uce_deserialize(PG_FUNCTION_ARGS)
{
	Bytes input = GETARG_BYTES(0);
	ImprintState *state =
		state_create(target_from_outline(take_bytes(&input)), CurrentMemoryContext);
	int32 nwords = state->target->unigram->nwords;

	state->total = take_number(&input, MAX_COUNT);
	for (int64 id = 0; input.size > 0;)
	{
		id += take_number(&input, nwords - id);
		state->counts_by_id[id] = take_number(&input, state->total);
	}
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_uce_final);
Datum
curate_uce_final(PG_FUNCTION_ARGS)
{
	const ImprintState *state = (const ImprintState *) PG_GETARG_POINTER(0);
	const Unigram *target = state->target->unigram;
	Coverage coverage = coverage_of(target->nwords, unigram_counts(target), state_counts(state));

	PG_RETURN_FLOAT8(uce_bits(&coverage));
}
