/*
 * SQL functions on curate.unigram.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "types/unigram.h"
#include "utils/builtins.h"

/* Counts one text's words. */
PG_FUNCTION_INFO_V1(curate_to_unigram);
Datum
curate_to_unigram(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(unigram_of_text(tokenizer_argument(fcinfo, 1), GETARG_BYTES(0)));
}

/* Merges two sorted lists of words, adding or subtracting the second's counts. */
static Unigram *
merge(const Unigram *a, const Unigram *b, bool subtract)
{
	WordCount *words = palloc(((size_t) a->nwords + b->nwords) * sizeof(WordCount));
	size_t nwords = 0;
	int32 next = 0;

	tokenizer_check_same(a->tokenizer, b->tokenizer);
	for (int32 i = 0; i < b->nwords; i++)
	{
		WordCount word = unigram_word(b, i);
		int64 count = 0;

		CHECK_FOR_INTERRUPTS();
		for (; next < a->nwords; next++)
		{
			WordCount own = unigram_word(a, next);
			int order = compare_words(&own, &word);

			if (order > 0)
				break;
			if (order == 0)
				count = own.count;
			else
				words[nwords++] = own;
		}
		word.count = subtract ? subtract_counts(count, word) : count + word.count;
		words[nwords++] = word;
	}
	while (next < a->nwords)
		words[nwords++] = unigram_word(a, next++);
	return unigram_make(a->tokenizer, words, nwords);
}

PG_FUNCTION_INFO_V1(curate_unigram_add);
Datum
curate_unigram_add(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(merge(GETARG_UNIGRAM(0), GETARG_UNIGRAM(1), false));
}

PG_FUNCTION_INFO_V1(curate_unigram_subtract);
Datum
curate_unigram_subtract(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(merge(GETARG_UNIGRAM(0), GETARG_UNIGRAM(1), true));
}

PG_FUNCTION_INFO_V1(curate_unigram_total_words);
Datum
curate_unigram_total_words(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(unigram_header(PG_GETARG_DATUM(0))->total);
}

PG_FUNCTION_INFO_V1(curate_distinct_words);
Datum
curate_distinct_words(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(unigram_header(PG_GETARG_DATUM(0))->nwords);
}

PG_FUNCTION_INFO_V1(curate_unigram_tokenizer);
Datum
curate_unigram_tokenizer(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(
		cstring_to_text(tokenizer_name(unigram_header(PG_GETARG_DATUM(0))->tokenizer)));
}

/* Returns the count of a word, which is taken as it stands. */
PG_FUNCTION_INFO_V1(curate_word_count);
Datum
curate_word_count(PG_FUNCTION_ARGS)
{
	const Unigram *unigram = unigram_open(repeated_argument(fcinfo, 0));
	Bytes word = GETARG_BYTES(1);
	int32 index = unigram_find(unigram, word.data, (int32) word.size);

	PG_RETURN_INT64(index >= 0 ? unigram->counts[index] : 0);
}

PG_FUNCTION_INFO_V1(curate_entropy);
Datum
curate_entropy(PG_FUNCTION_ARGS)
{
	const Unigram *unigram = GETARG_UNIGRAM(0);

	PG_RETURN_FLOAT8(entropy_bits(unigram->nwords, unigram_counts(unigram)));
}

/* Returns the words and their counts, in byte order. */
PG_FUNCTION_INFO_V1(curate_entries);
Datum
curate_entries(PG_FUNCTION_ARGS)
{
	const Unigram *unigram = GETARG_UNIGRAM(0);

	begin_rows(fcinfo);
	for (int32 i = 0; i < unigram->nwords; i++)
	{
		WordCount entry = unigram_word(unigram, i);
		text *word = cstring_to_text_with_len(entry.word, entry.size);
		Datum values[] = {PointerGetDatum(word), Int64GetDatum(entry.count)};
		bool nulls[lengthof(values)] = {0};

		put_row(fcinfo, values, nulls);
		pfree(word);
	}
	return (Datum) 0;
}
