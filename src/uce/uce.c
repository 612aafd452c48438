/*
 * Unigram cross-entropy, and how it changes when text is removed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "uce/uce.h"
#include "util/logarithm.h"

/*
 * A change in UCE is summed in units of 2^-56 bit. Integers add up the same in any order, so two
 * lines with the same words tie exactly. A change is below 64 bits, so the sum cannot overflow.
 */
#define UNITS_PER_BIT 0x1p56

/* The memo holds each word's term for up to this many occurrences, above two flags. */
#define MEMO_TIMES 4
#define MEMO_KNOWN 1
#define MEMO_LAST_COPIES 2

Coverage
coverage_of(int32 nwords, Counts target, Counts corpus)
{
	Coverage coverage = {.nwords = nwords, .target = target, .corpus = corpus};

	for (int32 i = 0; i < nwords; i++)
		coverage.missing += corpus.of[i] == 0;
	return coverage;
}

/* Lets removal_delta() remember its logarithms, which pays when it scores many texts. */
void
coverage_memoize(Coverage *coverage)
{
	coverage->memo = palloc0((size_t) coverage->nwords * MEMO_TIMES * sizeof(int64));
}

static inline double
target_share(const Coverage *coverage, int32 index)
{
	return (double) coverage->target.of[index] / (double) coverage->target.total;
}

double
entropy_bits(int32 nwords, Counts counts)
{
	Coverage itself = {.nwords = nwords, .target = counts, .corpus = counts};

	return uce_bits(&itself);
}

/* One target word's part of UCE. */
double
word_bits(const Coverage *coverage, int32 index)
{
	return target_share(coverage, index) * log2_ratio(coverage->corpus.total + coverage->missing,
													  Max(coverage->corpus.of[index], 1));
}

double
uce_bits(const Coverage *coverage)
{
	double sum = 0;

	for (int32 i = 0; i < coverage->nwords; i++)
	{
		CHECK_FOR_INTERRUPTS();
		sum += word_bits(coverage, i);
	}
	return sum;
}

/* The share of the target's running words that the corpus lacks. */
double
missing_share(const Coverage *coverage)
{
	int64 missing = 0;

	for (int32 i = 0; i < coverage->nwords; i++)
		missing += coverage->corpus.of[i] == 0 ? coverage->target.of[i] : 0;
	return (double) missing / (double) coverage->target.total;
}

void
check_in_corpus(bool enough)
{
	if (unlikely(!enough))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("a word count would fall below zero"),
				errdetail("The text has words that the corpus was not counted with."),
				errhint("Use an imprint that includes this text, and a corpus whose rows are the "
						"same each time it is read."));
}

/* What it costs to lose some occurrences of one word, in units. */
static int64
removal_term(const Coverage *coverage, int32 index, int64 times)
{
	int64 count = coverage->corpus.of[index];

	check_in_corpus(times <= count);
	return (int64) (target_share(coverage, index) * log2_ratio(count, Max(count - times, 1)) *
					UNITS_PER_BIT);
}

/* The change in UCE, in bits, if the bag's words left the corpus. */
double
removal_delta(const Coverage *coverage, const Bag *bag)
{
	int64 before = coverage->corpus.total + coverage->missing;
	int64 after = before - bag->size;
	int64 sum = 0;

	check_in_corpus(bag->size <= coverage->corpus.total);
	for (int32 i = 0; i < bag->ndistinct; i++)
	{
		int32 index = (int32) bag->ids[i] - 1;
		uint32 times = bag->times[index + 1];

		if (likely(coverage->memo != NULL && times <= MEMO_TIMES))
		{
			int64 *memo = &coverage->memo[(size_t) (times - 1) * coverage->nwords + index];

			if (unlikely(*memo == 0))
				*memo = removal_term(coverage, index, times) << 2 | MEMO_KNOWN |
						(coverage->corpus.of[index] == times ? MEMO_LAST_COPIES : 0);
			sum += *memo >> 2;
			after += (*memo & MEMO_LAST_COPIES) != 0;
		}
		else
		{
			sum += removal_term(coverage, index, times);
			after += coverage->corpus.of[index] == times;
		}
	}
	check_in_corpus(after > 0);
	sum += (int64) (log2_ratio(after, before) * UNITS_PER_BIT);
	return (double) sum / UNITS_PER_BIT;
}
