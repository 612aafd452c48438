/*
 * Writing and reading the UCE filter's plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/count.h"
#include "stats/filter_plan.h"

/* Raise it with any change to what the passes send or compute, so that mixed shards refuse. */
#define PLAN_VERSION 1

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
	for (int32 group = 0; round->cuts != NULL && group < plan->ngroups; group++)
	{
		const Cut *cut = &round->cuts[group];

		put_fixed(output, cut->rank, sizeof(Rank));
		put_bytes(output, cut->key);
		put_number(output, cut->line);
		put_fixed(output, cut->ceiling, sizeof(Rank));
	}
}

/* Appends the plan, led by a digest of itself by which a reader knows it again. */
void
plan_write(const FilterPlan *plan, StringInfo output)
{
	int start = output->len + (int) sizeof(Hash128);
	Hash128 digest;

	appendStringInfoSpaces(output, sizeof(Hash128));
	put_number(output, PLAN_VERSION);
	put_number(output, plan->tokenizer);
	put_number(output, plan->by_line);
	put_number(output, plan->per_word);
	put_number(output, plan->count_units);
	put_number(output, plan->bin_bits);

	put_number(output, plan->nwords);
	for (int32 i = 0; i < plan->nwords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		put_bytes(output, (Bytes){plan->words[i].word, plan->words[i].size});
		put_number(output, plan->words[i].count);
	}

	put_number(output, plan->ngroups);
	for (int32 group = 0; group < plan->ngroups; group++)
		put_fixed(output, plan->groups[group], sizeof(uint64));

	put_number(output, plan->nrounds);
	for (int i = 0; i < plan->nrounds; i++)
		write_round(plan, &plan->rounds[i], output);

	digest = hash_128(output->data + start, output->len - start, 0);
	memcpy(output->data + start - sizeof(Hash128), &digest, sizeof(Hash128));
}

Hash128
plan_digest(Bytes input)
{
	Hash128 digest;

	memcpy(&digest, take_raw(&input, sizeof(Hash128)), sizeof(Hash128));
	return digest;
}

static void
read_target(FilterPlan *plan, Bytes *input)
{
	int32 nwords = (int32) take_number(input, (int64) Min(MAX_DISTINCT_WORDS, input->size));
	WordCount *words = palloc(nwords * sizeof(WordCount));

	wire_check(nwords > 0);
	for (int32 i = 0; i < nwords; i++)
	{
		Bytes word = take_bytes(input);

		CHECK_FOR_INTERRUPTS();
		words[i] = (WordCount){word.data, (int32) word.size, take_number(input, MAX_COUNT)};
		wire_check(word.size > 0 && words[i].count > 0);
		/* The word table relies on two bytes that UTF-8 text never holds. */
		for (size_t at = 0; at < word.size; at++)
			wire_check(word.data[at] != 0 && (uint8) word.data[at] != 0xFF);
	}
	plan_set_target(plan, words, nwords);
}

static void
read_round(const FilterPlan *plan, Round *round, Bytes *input)
{
	int64 total = take_number(input, MAX_COUNT);
	int64 *counts = palloc0(plan->nwords * sizeof(int64));

	take_counts(input, counts, plan->nwords);
	round->coverage = coverage_of(plan->nwords, plan->target, (Counts){counts, total});
	round->cuts = take_number(input, 1) ? palloc(plan->ngroups * sizeof(Cut)) : NULL;
	for (int32 group = 0; round->cuts != NULL && group < plan->ngroups; group++)
	{
		Cut *cut = &round->cuts[group];

		cut->rank = take_fixed(input, sizeof(Rank));
		cut->key = take_bytes(input);
		cut->line = (int32) take_number(input, PG_INT32_MAX);
		cut->ceiling = take_fixed(input, sizeof(Rank));
	}
}

/* Reads a plan, which goes on pointing into the input. */
void
plan_read(FilterPlan *plan, Bytes input)
{
	take_raw(&input, sizeof(Hash128));
	wire_check(take_number(&input, PG_INT32_MAX) == PLAN_VERSION);
	plan->tokenizer = (Tokenizer) take_number(&input, TOKENIZER_STANDARD_CASEFOLD);
	plan->by_line = take_number(&input, 1);
	plan->per_word = take_number(&input, 1);
	plan->count_units = take_number(&input, 1);
	plan->bin_bits = (int) take_number(&input, MAX_BIN_BITS);
	read_target(plan, &input);

	plan->ngroups = (int32) take_number(&input, MAX_GROUPS);
	plan->groups = palloc(plan->ngroups * sizeof(uint64));
	for (int32 group = 0; group < plan->ngroups; group++)
		plan->groups[group] = take_fixed(&input, sizeof(uint64));

	plan->nrounds = (int) take_number(&input, MAX_ROUNDS);
	for (int i = 0; i < plan->nrounds; i++)
	{
		read_round(plan, &plan->rounds[i], &input);
		wire_check(plan->rounds[i].cuts != NULL || i == plan->nrounds - 1);
	}
	wire_check(input.size == 0);
}

/* One snapshot keeps tables still, but not a view that draws random numbers. */
void
check_same_rows(bool same)
{
	if (!same)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("corpus gave different rows in two passes"),
			errhint("Copy a view that samples or calls volatile functions into a table first."));
}

/* Returns the index of a group that the first pass met. */
int32
plan_find_group(const FilterPlan *plan, uint64 group)
{
	int32 low = 0;
	int32 high = plan->ngroups;

	while (low < high)
	{
		int32 middle = low + (high - low) / 2;

		if (plan->groups[middle] == group)
			return middle;
		if (plan->groups[middle] < group)
			low = middle + 1;
		else
			high = middle;
	}
	check_same_rows(false);
	pg_unreachable();
}

void
check_group_limit(int32 ngroups)
{
	if (ngroups > MAX_GROUPS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("group_by makes more than %d groups", MAX_GROUPS),
				errhint("Group by a column with fewer distinct values."));
}
