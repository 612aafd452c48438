/*
 * The aggregate blend(unigram, weight).
 *
 * A sum of floats depends on its order, so the state only collects the inputs. The final function
 * puts them in an order of their own before it adds them.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "types/unigram.h"

#define BLEND_TOTAL 0x1p40

/* The state is a StringInfo that holds these one after another, each aligned. */
typedef struct Part
{
	double weight;
	int64 unigram[FLEXIBLE_ARRAY_MEMBER];
} Part;

static const Unigram *
part_unigram(const Part *part)
{
	return (const Unigram *) part->unigram;
}

static StringInfo
state_for(FunctionCallInfo fcinfo)
{
	MemoryContext caller;
	StringInfo state;

	if (!PG_ARGISNULL(0))
		return (StringInfo) PG_GETARG_POINTER(0);
	caller = MemoryContextSwitchTo(aggregate_context(fcinfo));
	state = makeStringInfo();
	MemoryContextSwitchTo(caller);
	return state;
}

static void
append(StringInfo state, const void *data, size_t size)
{
	if (state->len + size > (size_t) MAX_WORDS_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("inputs of blend take more than %d MB", MAX_WORDS_MB),
				errhint("Use curate.sum on the inputs that belong together first."));
	appendBinaryStringInfo(state, data, (int) size);
	appendStringInfoSpaces(state, (int) (DOUBLEALIGN(size) - size));
}

PG_FUNCTION_INFO_V1(curate_blend_step);
Datum
curate_blend_step(PG_FUNCTION_ARGS)
{
	const Unigram *unigram;
	double weight;
	StringInfo state;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		return skip_row(fcinfo);
	unigram = GETARG_UNIGRAM(1);
	weight = PG_GETARG_FLOAT8(2);
	if (!isfinite(weight) || weight < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("weight must be finite and not negative, not %g", weight));
	if (weight > 0)
		check_target(unigram);

	state = state_for(fcinfo);
	append(state, &weight, sizeof(weight));
	append(state, unigram, VARSIZE(unigram));
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_blend_combine);
Datum
curate_blend_combine(PG_FUNCTION_ARGS)
{
	StringInfo other;
	StringInfo state;

	if (PG_ARGISNULL(1))
		return skip_row(fcinfo);
	other = (StringInfo) PG_GETARG_POINTER(1);
	state = state_for(fcinfo);
	append(state, other->data, other->len);
	PG_RETURN_POINTER(state);
}

PG_FUNCTION_INFO_V1(curate_blend_serialize);
Datum
curate_blend_serialize(PG_FUNCTION_ARGS)
{
	StringInfo state = (StringInfo) PG_GETARG_POINTER(0);
	StringInfoData output;

	begin_varlena(&output);
	appendBinaryStringInfo(&output, state->data, state->len);
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_blend_deserialize);
Datum
curate_blend_deserialize(PG_FUNCTION_ARGS)
{
	Bytes input = GETARG_BYTES(0);
	StringInfo state = makeStringInfo();

	append(state, input.data, input.size);
	PG_RETURN_POINTER(state);
}

/* Orders by falling weight, then by content. */
static int
compare_parts(const ListCell *left, const ListCell *right)
{
	const Part *a = lfirst(left);
	const Part *b = lfirst(right);

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	return memcmp(&part_unigram(a)->digest, &part_unigram(b)->digest, sizeof(Hash128));
}

static List *
sorted_parts(StringInfo state)
{
	List *parts = NIL;

	for (size_t offset = 0; offset < (size_t) state->len;)
	{
		Part *part = (Part *) (state->data + offset);

		parts = lappend(parts, part);
		offset += sizeof(Part) + DOUBLEALIGN(VARSIZE(part_unigram(part)));
	}
	list_sort(parts, compare_parts);
	return parts;
}

/* Adds a unigram's words, scaled to a total, to a table whose values hold doubles. */
static void
add_scaled(WordTable *table, const Unigram *unigram, double total)
{
	for (int32 i = 0; i < unigram->nwords; i++)
	{
		WordCount word = unigram_word(unigram, i);
		int64 *value = word_table_enter(table, word.word, word.size);
		double sum;

		CHECK_FOR_INTERRUPTS();
		memcpy(&sum, value, sizeof(sum));
		sum += total * (double) word.count / (double) unigram->total;
		memcpy(value, &sum, sizeof(sum));
	}
}

PG_FUNCTION_INFO_V1(curate_blend_final);
Datum
curate_blend_final(PG_FUNCTION_ARGS)
{
	List *parts = sorted_parts((StringInfo) PG_GETARG_POINTER(0));
	const Part *heaviest = linitial(parts);
	Tokenizer tokenizer = part_unigram(heaviest)->tokenizer;
	double weights = 0;
	WordTable table;
	WordCount *words;
	ListCell *cell;

	if (heaviest->weight == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("all weights are zero"));
	/* Relative to the heaviest, no sum of weights can overflow. */
	foreach (cell, parts)
		weights += ((const Part *) lfirst(cell))->weight / heaviest->weight;

	word_table_init(&table, CurrentMemoryContext);
	foreach (cell, parts)
	{
		const Part *part = lfirst(cell);

		tokenizer_check_same(tokenizer, part_unigram(part)->tokenizer);
		add_scaled(&table, part_unigram(part),
				   part->weight / heaviest->weight / weights * BLEND_TOTAL);
	}

	words = word_table_list(&table);
	for (uint32 i = 0; i < table.nwords; i++)
	{
		double sum;

		memcpy(&sum, &words[i].count, sizeof(sum));
		words[i].count = (int64) rint(sum);
	}
	PG_RETURN_POINTER(unigram_make(tokenizer, words, table.nwords));
}
