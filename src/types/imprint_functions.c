/*
 * SQL functions on curate.imprint.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "types/imprint.h"
#include "types/target.h"
#include "util/logarithm.h"
#include "utils/builtins.h"

/* The corpus in argument 0 beside the target in argument 1. */
static Counts
corpus_counts(FunctionCallInfo fcinfo, const Unigram *target)
{
	const Unigram *corpus = GETARG_UNIGRAM(0);

	check_target(target);
	return (Counts){unigram_counts_of(corpus, target), corpus->total};
}

PG_FUNCTION_INFO_V1(curate_to_imprint);
Datum
curate_to_imprint(PG_FUNCTION_ARGS)
{
	const Unigram *target = unigram_open(repeated_argument(fcinfo, 1));

	PG_RETURN_POINTER(imprint_make(target, corpus_counts(fcinfo, target)));
}

PG_FUNCTION_INFO_V1(curate_unigram_uce);
Datum
curate_unigram_uce(PG_FUNCTION_ARGS)
{
	const Unigram *target = unigram_open(repeated_argument(fcinfo, 1));
	Coverage coverage =
		coverage_of(target->nwords, unigram_counts(target), corpus_counts(fcinfo, target));

	PG_RETURN_FLOAT8(uce_bits(&coverage));
}

static Imprint *
merge(const Imprint *a, const Imprint *b, bool subtract)
{
	const Unigram *target = imprint_target(a);
	int64 *counts = palloc(a->nwords * sizeof(int64));

	check_same_target(target, imprint_target(b));
	for (int32 i = 0; i < a->nwords; i++)
	{
		WordCount word = unigram_word(target, i);

		word.count = b->counts[i];
		counts[i] = subtract ? subtract_counts(a->counts[i], word) : a->counts[i] + word.count;
	}
	return imprint_make(target, (Counts){counts, a->total + (subtract ? -b->total : b->total)});
}

PG_FUNCTION_INFO_V1(curate_imprint_add);
Datum
curate_imprint_add(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(merge(GETARG_IMPRINT(0), GETARG_IMPRINT(1), false));
}

PG_FUNCTION_INFO_V1(curate_imprint_subtract);
Datum
curate_imprint_subtract(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(merge(GETARG_IMPRINT(0), GETARG_IMPRINT(1), true));
}

PG_FUNCTION_INFO_V1(curate_imprint_total_words);
Datum
curate_imprint_total_words(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(GETARG_IMPRINT(0)->total);
}

PG_FUNCTION_INFO_V1(curate_imprint_uce);
Datum
curate_imprint_uce(PG_FUNCTION_ARGS)
{
	Coverage coverage = imprint_coverage(GETARG_IMPRINT(0));

	PG_RETURN_FLOAT8(uce_bits(&coverage));
}

/* UCE on another target, all of whose words are in the imprint's own. */
PG_FUNCTION_INFO_V1(curate_uce_on_part);
Datum
curate_uce_on_part(PG_FUNCTION_ARGS)
{
	const Imprint *imprint = GETARG_IMPRINT(0);
	const Unigram *whole = imprint_target(imprint);
	const Unigram *part = GETARG_UNIGRAM(1);
	int64 *counts = palloc(part->nwords * sizeof(int64));
	Coverage coverage;

	check_target(part);
	tokenizer_check_same(whole->tokenizer, part->tokenizer);
	for (int32 i = 0; i < part->nwords; i++)
	{
		WordCount word = unigram_word(part, i);
		int32 index = unigram_find(whole, word.word, word.size);

		CHECK_FOR_INTERRUPTS();
		if (index < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("imprint has no count of word \"%.*s\"", word.size, word.word));
		counts[i] = imprint->counts[index];
	}
	coverage = coverage_of(part->nwords, unigram_counts(part), (Counts){counts, imprint->total});
	PG_RETURN_FLOAT8(uce_bits(&coverage));
}

PG_FUNCTION_INFO_V1(curate_uce_stats);
Datum
curate_uce_stats(PG_FUNCTION_ARGS)
{
	Coverage coverage = imprint_coverage(GETARG_IMPRINT(0));
	double uce = uce_bits(&coverage);
	double entropy = entropy_bits(coverage.nwords, coverage.target);
	Datum values[] = {Float8GetDatum(uce),
					  Float8GetDatum(uce - entropy),
					  Float8GetDatum(entropy),
					  Float8GetDatum(missing_share(&coverage)),
					  Int64GetDatum(coverage.corpus.total),
					  Int64GetDatum(coverage.target.total)};
	bool nulls[lengthof(values)] = {0};

	return one_row(fcinfo, values, nulls);
}

/* Returns each target word's part of UCE and of KL. */
PG_FUNCTION_INFO_V1(curate_uce_terms);
Datum
curate_uce_terms(PG_FUNCTION_ARGS)
{
	const Imprint *imprint = GETARG_IMPRINT(0);
	Coverage coverage = imprint_coverage(imprint);

	begin_rows(fcinfo);
	for (int32 i = 0; i < coverage.nwords; i++)
	{
		WordCount entry = unigram_word(imprint_target(imprint), i);
		text *word = cstring_to_text_with_len(entry.word, entry.size);
		double share = (double) entry.count / (double) coverage.target.total;
		double bits = word_bits(&coverage, i);
		Datum values[] = {
			PointerGetDatum(word), Float8GetDatum(share),
			Float8GetDatum((double) imprint->counts[i] / (double) Max(imprint->total, 1)),
			Float8GetDatum(bits),
			Float8GetDatum(bits - share * log2_ratio(coverage.target.total, entry.count))};
		bool nulls[lengthof(values)] = {0};

		put_row(fcinfo, values, nulls);
		pfree(word);
	}
	return (Datum) 0;
}

/* Returns the change in UCE if a text left the corpus. */
PG_FUNCTION_INFO_V1(curate_uce_delta);
Datum
curate_uce_delta(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	const Imprint *imprint = imprint_open(repeated_argument(fcinfo, 1));
	Coverage coverage = imprint_coverage(imprint);
	const Bag *bag = target_bag_of(target_get(imprint_target(imprint)), text);
	int64 others = bag->size;

	for (int32 i = 0; i < bag->ndistinct; i++)
		others -= bag->times[bag->ids[i]];
	check_in_corpus(others <= imprint->others);
	PG_RETURN_FLOAT8(removal_delta(&coverage, bag));
}
