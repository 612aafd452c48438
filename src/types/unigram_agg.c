/*
 * The aggregates that count words: unigram_agg, unigram_from_counts and sum. They share a state.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "types/unigram.h"
#include "util/count.h"

typedef struct CountState
{
	Tokenizer tokenizer;
	WordTable table;
} CountState;

static CountState *
state_create(Tokenizer tokenizer, MemoryContext context)
{
	CountState *state = MemoryContextAlloc(context, sizeof(CountState));

	state->tokenizer = tokenizer;
	word_table_init(&state->table, context);
	return state;
}

/* Returns the state in argument 0, made on the first row, for more words of this tokenizer. */
static CountState *
state_for(FunctionCallInfo fcinfo, Tokenizer tokenizer)
{
	CountState *state;

	if (PG_ARGISNULL(0))
		return state_create(tokenizer, aggregate_context(fcinfo));
	state = (CountState *) PG_GETARG_POINTER(0);
	tokenizer_check_same(state->tokenizer, tokenizer);
	return state;
}

static void
add_word(CountState *state, WordCount word)
{
	int64 *count = word_table_enter(&state->table, word.word, word.size);

	CHECK_FOR_INTERRUPTS();
	*count = add_counts(*count, word.count);
}

PG_FUNCTION_INFO_V1(curate_unigram_agg_step);
Datum
curate_unigram_agg_step(PG_FUNCTION_ARGS)
{
	CountState *state;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	state = state_for(fcinfo, tokenizer_argument(fcinfo, 2));
	count_text(&state->table, state->tokenizer, GETARG_BYTES(1));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_unigram_from_counts_step);
Datum
curate_unigram_from_counts_step(PG_FUNCTION_ARGS)
{
	CountState *state;
	Bytes text;
	WordCount word;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return skip_row(fcinfo);
	state = state_for(fcinfo, tokenizer_argument(fcinfo, 3));
	text = GETARG_BYTES(1);
	word = (WordCount){text.data, (int32) text.size, PG_GETARG_INT64(2)};
	check_word_count(word);
	add_word(state, word);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_unigram_sum_step);
Datum
curate_unigram_sum_step(PG_FUNCTION_ARGS)
{
	const Unigram *unigram;
	CountState *state;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	unigram = GETARG_UNIGRAM(1);
	state = state_for(fcinfo, unigram->tokenizer);
	word_table_reserve(&state->table, unigram->nwords);
	for (int32 i = 0; i < unigram->nwords; i++)
		add_word(state, unigram_word(unigram, i));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_unigram_combine);
Datum
curate_unigram_combine(PG_FUNCTION_ARGS)
{
	const CountState *other;
	CountState *state;
	WordCount *words;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	other = (const CountState *) PG_GETARG_POINTER(1);
	state = state_for(fcinfo, other->tokenizer);
	words = word_table_list(&other->table);
	word_table_reserve(&state->table, (size_t) state->table.nwords + other->table.nwords);
	for (uint32 i = 0; i < other->table.nwords; i++)
		add_word(state, words[i]);
	pfree(words);
	PG_RETURN_POINTER(state);
}

/* Writes the words as the table has them: only the final function needs to sort. */
PG_FUNCTION_INFO_V1(curate_unigram_serialize);
Datum
curate_unigram_serialize(PG_FUNCTION_ARGS)
{
	const CountState *state = (const CountState *) PG_GETARG_POINTER(0);
	WordCount *words = word_table_list(&state->table);
	StringInfoData output;

	begin_varlena(&output);
	put_number(&output, state->tokenizer);
	put_number(&output, state->table.nwords);
	for (uint32 i = 0; i < state->table.nwords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_bytes(&output, (Bytes){words[i].word, words[i].size});
		put_number(&output, words[i].count);
	}
	pfree(words);
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_unigram_deserialize);
Datum
curate_unigram_deserialize(PG_FUNCTION_ARGS)
{
	Bytes input = GETARG_BYTES(0);
	Tokenizer tokenizer = (Tokenizer) take_number(&input, TOKENIZER_STANDARD_CASEFOLD);
	CountState *state = state_create(tokenizer, CurrentMemoryContext);

	word_table_reserve(&state->table, take_number(&input, MAX_DISTINCT_WORDS));
	while (input.size > 0)
	{
		Bytes word = take_bytes(&input);

		add_word(state, (WordCount){word.data, (int32) word.size, take_number(&input, MAX_COUNT)});
	}
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_unigram_final);
Datum
curate_unigram_final(PG_FUNCTION_ARGS)
{
	const CountState *state = (const CountState *) PG_GETARG_POINTER(0);

	PG_RETURN_POINTER(unigram_from_table(state->tokenizer, &state->table));
}
