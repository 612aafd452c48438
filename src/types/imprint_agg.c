/*
 * The aggregates imprint_agg, uce_agg and sum. They share a state, whose size depends on the
 * target alone.
 */
#include "postgres.h"

#include "types/imprint.h"
#include "types/target.h"
#include "util/count.h"
#include "util/state.h"

typedef struct ImprintState
{
	Target *target;
	bool needs_words; /* UCE alone needs only their counts */
	int64 total;
	int64 counts_by_id[FLEXIBLE_ARRAY_MEMBER];
} ImprintState;

/*
 * Writes the target, or its outline, and the counts that are not zero. With thousands of groups,
 * whole imprints would take longer to send than the text to count.
 */
static void
write_state(const void *value, StringInfo output)
{
	const ImprintState *state = value;

	put_number(output, state->needs_words);
	target_write(state->target, state->needs_words, output);
	put_number(output, state->total);
	for (int32 id = 1, previous = 0; id <= state->target->unigram->nwords; id++)
	{
		if (state->counts_by_id[id] == 0)
			continue;
		put_number(output, id - previous);
		put_number(output, state->counts_by_id[id]);
		previous = id;
	}
}

/* Returns the state in argument 0, made on the first row, for more counts of this target. */
static ImprintState *
state_for(FunctionCallInfo fcinfo, const Unigram *unigram, bool needs_words)
{
	ImprintState *state = state_argument(fcinfo, write_state);

	if (state == NULL)
	{
		Target *target = target_get(unigram);
		MemoryContext context = state_context(fcinfo);

		state = MemoryContextAllocZero(context, sizeof(ImprintState) +
													(unigram->nwords + 1) * sizeof(int64));
		target_pin(target, context);
		state->target = target;
		state->needs_words = needs_words;
		state_begin(fcinfo, write_state, context, state);
	}
	check_same_target(state->target->unigram, unigram);
	return state;
}

static Counts
state_counts(const ImprintState *state)
{
	return (Counts){state->counts_by_id + 1, state->total};
}

/* A fourth argument, unless it is NULL, says how many of the text's words to count. */
static Datum
count_text_step(FunctionCallInfo fcinfo, bool needs_words)
{
	int64 most = PG_NARGS() > 3 && !PG_ARGISNULL(3) ? PG_GETARG_INT64(3) : PG_INT64_MAX;
	ImprintState *state;
	Bytes text;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	/* A target counted from no rows is NULL, and a NULL result would hide that mistake. */
	if (PG_ARGISNULL(2))
		report_empty_target();
	state = state_for(fcinfo, unigram_open(repeated_argument(fcinfo, 2)), needs_words);
	text = GETARG_BYTES(1);
	state->total += vocabulary_count_first(target_vocabulary(state->target), text.data, text.size,
										   most, state->counts_by_id);
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_imprint_agg_step);
Datum
curate_imprint_agg_step(PG_FUNCTION_ARGS)
{
	return count_text_step(fcinfo, true);
}

PG_FUNCTION_INFO_V1(curate_uce_agg_step);
Datum
curate_uce_agg_step(PG_FUNCTION_ARGS)
{
	return count_text_step(fcinfo, false);
}

PG_FUNCTION_INFO_V1(curate_imprint_sum_step);
Datum
curate_imprint_sum_step(PG_FUNCTION_ARGS)
{
	const Imprint *imprint;
	ImprintState *state;
	Counts counts;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	imprint = GETARG_IMPRINT(1);
	state = state_for(fcinfo, imprint_target(imprint), true);
	counts = imprint_coverage(imprint).corpus;
	/* No count is above its total, so checking the totals is enough. */
	state->total = add_counts(state->total, counts.total);
	for (int32 i = 0; i < state->target->unigram->nwords; i++)
		state->counts_by_id[i + 1] += counts.of[i];
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_imprint_combine);
Datum
curate_imprint_combine(PG_FUNCTION_ARGS)
{
	ImprintState *state;
	Bytes input;
	bool has_words;
	int64 left;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	input = GETARG_BYTES(1);
	has_words = take_number(&input, 1);
	state = state_for(fcinfo, target_read(&input, has_words)->unigram, has_words);
	left = take_number(&input, MAX_COUNT);
	state->total = add_counts(state->total, left);
	for (int64 id = 0; input.size > 0;)
	{
		int64 count;

		id += take_number(&input, state->target->unigram->nwords - id);
		count = take_number(&input, left);
		state->counts_by_id[id] += count;
		left -= count;
	}
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_imprint_final);
Datum
curate_imprint_final(PG_FUNCTION_ARGS)
{
	const ImprintState *state = state_argument(fcinfo, write_state);

	PG_RETURN_POINTER(imprint_make(whole_unigram(state->target), state_counts(state)));
}

PG_FUNCTION_INFO_V1(curate_uce_final);
Datum
curate_uce_final(PG_FUNCTION_ARGS)
{
	const ImprintState *state = state_argument(fcinfo, write_state);
	const Unigram *target = state->target->unigram;
	Coverage coverage = coverage_of(target->nwords, unigram_counts(target), state_counts(state));

	PG_RETURN_FLOAT8(uce_bits(&coverage));
}
