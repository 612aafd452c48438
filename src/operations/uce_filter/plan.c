/*
 * Writing and reading the UCE filter's plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/uce_filter/plan.h"
#include "util/count.h"

/* Raise it with any change to what the passes send or compute, so that mixed shards refuse. */
#define PLAN_VERSION 2

void
plan_set_target(FilterPlan *plan, WordCount *words, int32 nwords)
{
	int64 *counts = palloc(nwords * sizeof(int64));
	int64 total = 0;

	for (int32 i = 0; i < nwords; i++)
	{
		counts[i] = words[i].count;
		total = add_counts(total, counts[i]);
	}
	plan->words = words;
	plan->nwords = nwords;
	plan->target = (Counts){counts, total};
}

static void
write_round(const FilterPlan *plan, const Round *round, StringInfo output)
{
	put_number(output, round->coverage.corpus.total);
	put_counts(output, round->coverage.corpus.of, plan->nwords);
	put_number(output, round->cuts != NULL);
	if (round->cuts != NULL)
		put_cuts(output, round->cuts, plan->groups.count);
}

/* A plan is led by a digest of itself, by which a reader knows it again. Returns its start. */
int
begin_plan(StringInfo output)
{
	appendStringInfoSpaces(output, sizeof(Hash128));
	return output->len;
}

void
end_plan(StringInfo output, int start)
{
	Hash128 digest = hash_128(output->data + start, output->len - start, 0);

	memcpy(output->data + start - sizeof(Hash128), &digest, sizeof(Hash128));
}

Hash128
take_plan_digest(Bytes *input)
{
	Hash128 digest;

	memcpy(&digest, take_raw(input, sizeof(Hash128)), sizeof(Hash128));
	return digest;
}

void
put_words(StringInfo output, const WordCount *words, int32 nwords)
{
	put_number(output, nwords);
	for (int32 i = 0; i < nwords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_bytes(output, (Bytes){words[i].word, words[i].size});
		put_number(output, words[i].count);
	}
}

/* Reads at least one word, each with a number from 1 to the limit. */
WordCount *
take_words(Bytes *input, int32 *nwords, int64 limit)
{
	WordCount *words;

	*nwords = (int32) take_number(input, (int64) Min(MAX_DISTINCT_WORDS, input->size));
	wire_check(*nwords > 0);
	words = palloc(*nwords * sizeof(WordCount));
	for (int32 i = 0; i < *nwords; i++)
	{
		Bytes word = take_bytes(input);

		CHECK_FOR_INTERRUPTS();
		words[i] = (WordCount){word.data, (int32) word.size, take_number(input, limit)};
		wire_check(word.size > 0 && words[i].count > 0);
		/* The word table relies on two bytes that UTF-8 text never holds. */
		for (size_t at = 0; at < word.size; at++)
			wire_check(word.data[at] != 0 && (uint8) word.data[at] != 0xFF);
	}
	return words;
}

void
plan_write(const FilterPlan *plan, StringInfo output)
{
	int start = begin_plan(output);

	put_number(output, PLAN_VERSION);
	put_number(output, plan->tokenizer);
	put_number(output, plan->by_line);
	put_number(output, plan->per_word);
	put_number(output, plan->count_units);
	put_words(output, plan->words, plan->nwords);
	put_groups(output, &plan->groups);
	put_number(output, plan->nrounds);
	for (int i = 0; i < plan->nrounds; i++)
		write_round(plan, &plan->rounds[i], output);
	end_plan(output, start);
}

static void
read_round(const FilterPlan *plan, Round *round, Bytes *input)
{
	int64 total = take_number(input, MAX_COUNT);
	int64 *counts = palloc0(plan->nwords * sizeof(int64));

	take_counts(input, counts, plan->nwords);
	round->coverage = coverage_of(plan->nwords, plan->target, (Counts){counts, total});
	round->cuts = take_number(input, 1) ? take_cuts(input, plan->groups.count) : NULL;
}

/* Reads a plan, which goes on pointing into the input. */
void
plan_read(FilterPlan *plan, Bytes input)
{
	WordCount *words;
	int32 nwords;

	take_plan_digest(&input);
	wire_check(take_number(&input, PG_INT32_MAX) == PLAN_VERSION);
	plan->tokenizer = (Tokenizer) take_number(&input, TOKENIZER_STANDARD_CASEFOLD);
	plan->by_line = take_number(&input, 1);
	plan->per_word = take_number(&input, 1);
	plan->count_units = take_number(&input, 1);
	words = take_words(&input, &nwords, MAX_COUNT);
	plan_set_target(plan, words, nwords);
	plan->groups = take_groups(&input);

	plan->nrounds = (int) take_number(&input, MAX_ROUNDS);
	for (int i = 0; i < plan->nrounds; i++)
	{
		read_round(plan, &plan->rounds[i], &input);
		wire_check(plan->rounds[i].cuts != NULL || i == plan->nrounds - 1);
	}
	wire_check(input.size == 0);
}
