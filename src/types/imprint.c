/*
 * The stored form of curate.imprint.
 */
#include "postgres.h"

#include "types/imprint.h"
#include "util/count.h"

/* Takes a detoasted value. */
const Imprint *
imprint_open(const void *value)
{
	const Imprint *imprint = value;

	check_format("imprint", imprint->format, IMPRINT_FORMAT);
	return imprint;
}

/* Every imprint is made, and so checked, here. */
Imprint *
imprint_make(const Unigram *target, Counts corpus)
{
	size_t counts_size = target->nwords * sizeof(int64);
	size_t size = sizeof(Imprint) + counts_size + VARSIZE(target);
	Imprint header = {.format = IMPRINT_FORMAT, .nwords = target->nwords};
	int64 counted = 0;
	Imprint *imprint;

	check_target(target);
	for (int32 i = 0; i < target->nwords; i++)
	{
		WordCount word = unigram_word(target, i);

		word.count = corpus.of[i];
		check_word_count(word);
		counted = add_counts(counted, corpus.of[i]);
		header.missing += corpus.of[i] == 0;
	}
	if (corpus.total < counted)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("total of an imprint cannot fall below the sum of its counts"),
				errdetail("The total is %lld and the sum is %lld.", (long long) corpus.total,
						  (long long) counted));
	header.total = add_counts(0, corpus.total);
	header.others = corpus.total - counted;

	imprint = palloc(size);
	*imprint = header;
	SET_VARSIZE(imprint, size);
	memcpy(imprint->counts, corpus.of, counts_size);
	memcpy(imprint->counts + target->nwords, target, VARSIZE(target));
	return imprint;
}

Coverage
imprint_coverage(const Imprint *imprint)
{
	return (Coverage){.nwords = imprint->nwords,
					  .missing = imprint->missing,
					  .target = unigram_counts(imprint_target(imprint)),
					  .corpus = {imprint->counts, imprint->total}};
}

void
check_same_target(const Unigram *a, const Unigram *b)
{
	tokenizer_check_same(a->tokenizer, b->tokenizer);
	if (!hash_equal(&a->digest, &b->digest) || a->nwords != b->nwords)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot combine imprints of different targets"),
				errdetail("One target has %lld words and the other %lld.", (long long) a->total,
						  (long long) b->total),
				errhint("Use one target for all the rows of a group."));
}
