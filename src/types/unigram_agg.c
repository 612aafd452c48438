/*
 * The aggregates that count words: unigram_agg, unigram_from_counts and sum. They share a state.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "types/unigram.h"
#include "util/count.h"
#include "util/state.h"

typedef struct CountState
{
	Tokenizer tokenizer;
	WordTable table;
} CountState;

/* Writes the words as the table has them: only the final function needs to sort. */
static void
write_state(const void *value, StringInfo output)
{
	const CountState *state = value;
	WordCount *words = word_table_list(&state->table);

	put_number(output, state->tokenizer);
	put_number(output, state->table.nwords);
	for (uint32 i = 0; i < state->table.nwords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_bytes(output, (Bytes){words[i].word, words[i].size});
		put_number(output, words[i].count);
	}
}

/* Returns the state in argument 0, made on the first row, for more words of this tokenizer. */
static CountState *
state_for(FunctionCallInfo fcinfo, Tokenizer tokenizer)
{
	CountState *state = state_argument(fcinfo, write_state);

	if (state == NULL)
	{
		MemoryContext context = state_context(fcinfo);

		state = MemoryContextAlloc(context, sizeof(CountState));
		state->tokenizer = tokenizer;
		word_table_init(&state->table, context);
		state_begin(fcinfo, write_state, context, state);
	}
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
	RETURN_STATE();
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
	RETURN_STATE();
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
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_unigram_combine);
Datum
curate_unigram_combine(PG_FUNCTION_ARGS)
{
	CountState *state;
	Bytes input;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	input = GETARG_BYTES(1);
	state = state_for(fcinfo, (Tokenizer) take_number(&input, TOKENIZER_STANDARD_CASEFOLD));
	word_table_reserve(&state->table,
					   (size_t) state->table.nwords +
						   take_number(&input, (int64) Min(MAX_DISTINCT_WORDS, input.size)));
	while (input.size > 0)
	{
		WordCount word = take_word(&input);

		word.count = take_number(&input, MAX_COUNT);
		add_word(state, word);
	}
	RETURN_STATE();
}

PG_FUNCTION_INFO_V1(curate_unigram_final);
Datum
curate_unigram_final(PG_FUNCTION_ARGS)
{
	const CountState *state = state_argument(fcinfo, write_state);

	PG_RETURN_POINTER(unigram_from_table(state->tokenizer, &state->table));
}
