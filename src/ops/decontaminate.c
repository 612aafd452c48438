/*
 * The SQL functions behind decontaminate: an aggregate that indexes the target, and the search.
 */
#include "postgres.h"

#include "stats/ngrams.h"
#include "types/unigram.h"

PG_FUNCTION_INFO_V1(curate_ngram_index_step);
Datum
curate_ngram_index_step(PG_FUNCTION_ARGS)
{
	Patterns *patterns;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		return skip_row(fcinfo);
	patterns = PG_ARGISNULL(0) ? patterns_create(PG_GETARG_INT32(2), PG_GETARG_INT32(3),
												 aggregate_context(fcinfo))
							   : (Patterns *) PG_GETARG_POINTER(0);
	patterns_add(patterns, GETARG_BYTES(1));
	PG_RETURN_POINTER(patterns);
}

PG_FUNCTION_INFO_V1(curate_ngram_index_final);
Datum
curate_ngram_index_final(PG_FUNCTION_ARGS)
{
	Patterns *patterns = PG_ARGISNULL(0) ? NULL : (Patterns *) PG_GETARG_POINTER(0);
	StringInfoData index;

	if (patterns == NULL || patterns->texts == 0)
		report_empty_target();
	if (patterns->short_texts > 0)
		ereport(NOTICE,
				errmsg("%lld of %lld target texts have fewer than %d words and match nothing",
					   (long long) patterns->short_texts, (long long) patterns->texts,
					   patterns->min_words),
				errhint("A lower min_words catches them, and more innocent text too."),
				errhidecontext(true));
	begin_varlena(&index);
	patterns_write_index(patterns, &index);
	return end_varlena(&index);
}

/* Returns the first run of words that a text shares with the index, or NULL. */
PG_FUNCTION_INFO_V1(curate_shared_words);
Datum
curate_shared_words(PG_FUNCTION_ARGS)
{
	StringInfoData words;

	begin_varlena(&words);
	fcinfo->isnull = !find_shared_words(GETARG_BYTES(1), GETARG_BYTES(0), &words);
	return end_varlena(&words);
}
