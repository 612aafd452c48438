/*
 * Several word distributions, indexed by word, so that a prompt costs one lookup for each of its
 * words whatever the number and the size of the domains.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/count.h"
#include "stats/domains.h"
#include "stats/logarithm.h"

/* Pooled smoothing: a word's share in the domain, and in all domains together. */
#define OWN_WEIGHT 0.7
#define POOL_WEIGHT 0.3

/* A mixture is finished when no other can be better by more than this many bits. */
#define MIXTURE_TOLERANCE 1e-6
#define MIXTURE_MAX_STEPS 10000

typedef struct Postings
{
	const Posting *begin;
	const Posting *end;
} Postings;

/* A word's value holds the place of its first posting, from 1, above the number of postings. */
static Postings
find_postings(const DomainIndex *index, const WordCount *word)
{
	int64 value = word_table_get(&index->words, word->word, word->size);
	const Posting *begin = index->postings + (value >> 32);

	return (Postings){begin, begin + (uint32) value};
}

DomainIndex *
domain_index_build(const WordList *domains, int32 ndomains, MemoryContext context)
{
	DomainIndex *index = MemoryContextAllocZero(context, sizeof(DomainIndex));
	int64 npostings = 0;
	int64 next = 1;

	index->ndomains = ndomains;
	index->totals = MemoryContextAlloc(context, ndomains * sizeof(int64));
	for (int32 d = 0; d < ndomains; d++)
	{
		index->totals[d] = domains[d].total;
		index->grand_total = add_counts(index->grand_total, domains[d].total);
		npostings += domains[d].nwords;
	}
	Assert(npostings <= MAX_POSTINGS);
	index->postings = MemoryContextAlloc(context, (npostings + 1) * sizeof(Posting));

	/* First count each word's domains, then give it that many postings and fill them. */
	word_table_init(&index->words, context);
	for (int filling = 0; filling <= 1; filling++)
	{
		for (int32 d = 0; d < ndomains; d++)
		{
			for (int32 i = 0; i < domains[d].nwords; i++)
			{
				const WordCount *word = &domains[d].words[i];
				int64 *value = word_table_enter(&index->words, word->word, word->size);

				CHECK_FOR_INTERRUPTS();
				if (filling && *value >> 32 == 0)
				{
					next += *value;
					*value = (next - *value) << 32;
				}
				if (filling)
					index->postings[(*value >> 32) + (uint32) *value] = (Posting){word->count, d};
				++*value;
			}
		}
	}
	return index;
}

/* Each domain's UCE on the target. */
double *
domains_uce(const DomainIndex *index, WordList target)
{
	double *bits = palloc0(index->ndomains * sizeof(double));
	int32 *present = palloc0(index->ndomains * sizeof(int32));
	bool known = false;

	for (const WordCount *word = target.words; word < target.words + target.nwords; word++)
	{
		Postings postings = find_postings(index, word);
		double share = (double) word->count / (double) target.total;

		CHECK_FOR_INTERRUPTS();
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
		{
			bits[posting->domain] -= share * log2_ratio(posting->count, 1);
			present[posting->domain]++;
			known = true;
		}
	}
	if (!known)
		return NULL;
	for (int32 d = 0; d < index->ndomains; d++)
		bits[d] += log2_ratio(index->totals[d] + target.nwords - present[d], 1);
	return bits;
}

static inline double
posting_share(const DomainIndex *index, const Posting *posting)
{
	return (double) posting->count / (double) index->totals[posting->domain];
}

/* Each domain's bits for a word of the prompt, with pooled smoothing, over the known words. */
double *
domains_pooled_bits(const DomainIndex *index, WordList prompt)
{
	double *bits = palloc0(index->ndomains * sizeof(double));
	double pool_bits = 0;
	int64 known = 0;

	/* Every domain pays the pool's price for a word, less a rebate if it has the word itself. */
	for (const WordCount *word = prompt.words; word < prompt.words + prompt.nwords; word++)
	{
		Postings postings = find_postings(index, word);
		int64 pooled = 0;
		double floor_share;

		CHECK_FOR_INTERRUPTS();
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
			pooled += posting->count;
		if (pooled == 0)
			continue;

		known += word->count;
		floor_share = POOL_WEIGHT * (double) pooled / (double) index->grand_total;
		pool_bits -= (double) word->count * log2_portable(floor_share);
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
			bits[posting->domain] -=
				(double) word->count *
				log2_portable(1 + OWN_WEIGHT * posting_share(index, posting) / floor_share);
	}
	if (known == 0)
		return NULL;
	for (int32 d = 0; d < index->ndomains; d++)
		bits[d] = (pool_bits + bits[d]) / (double) known;
	return bits;
}

/* The target words that some domain has, with each domain's share of them, ready for many passes.
 */
typedef struct MixtureProblem
{
	int32 nwords;
	int64 total;
	int64 *counts;
	int32 *ends; /* of each word's entries in the two arrays below */
	int32 *domains;
	double *shares;
} MixtureProblem;

static MixtureProblem
pose_mixture(const DomainIndex *index, WordList target)
{
	MixtureProblem problem = {.counts = palloc(target.nwords * sizeof(int64)),
							  .ends = palloc(target.nwords * sizeof(int32))};
	int32 nentries = 0;

	for (int32 i = 0; i < target.nwords; i++)
	{
		Postings postings = find_postings(index, &target.words[i]);

		CHECK_FOR_INTERRUPTS();
		nentries += (int32) (postings.end - postings.begin);
	}
	problem.domains = palloc(nentries * sizeof(int32));
	problem.shares = palloc(nentries * sizeof(double));

	nentries = 0;
	for (int32 i = 0; i < target.nwords; i++)
	{
		Postings postings = find_postings(index, &target.words[i]);

		CHECK_FOR_INTERRUPTS();
		if (postings.begin == postings.end)
			continue;
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
		{
			problem.domains[nentries] = posting->domain;
			problem.shares[nentries++] = posting_share(index, posting);
		}
		problem.total += target.words[i].count;
		problem.counts[problem.nwords] = target.words[i].count;
		problem.ends[problem.nwords++] = nentries;
	}
	return problem;
}

/* Sets each domain's gain: the factor by which expectation-maximisation multiplies its weight. */
static void
mixture_gains(const MixtureProblem *problem, const double *weights, double *gains)
{
	for (int32 word = 0, begin = 0; word < problem->nwords; begin = problem->ends[word++])
	{
		double blended = 0;
		double pull;

		CHECK_FOR_INTERRUPTS();
		for (int32 i = begin; i < problem->ends[word]; i++)
			blended += weights[problem->domains[i]] * problem->shares[i];
		pull = (double) problem->counts[word] / ((double) problem->total * blended);
		for (int32 i = begin; i < problem->ends[word]; i++)
			gains[problem->domains[i]] += pull * problem->shares[i];
	}
}

/* The weights that give the blend of the domains the least cross-entropy on the target. */
double *
domains_mixture(const DomainIndex *index, WordList target)
{
	MixtureProblem problem = pose_mixture(index, target);
	double *weights = palloc(index->ndomains * sizeof(double));
	double *gains = palloc(index->ndomains * sizeof(double));

	if (problem.nwords == 0)
		return NULL;
	for (int32 d = 0; d < index->ndomains; d++)
		weights[d] = 1.0 / index->ndomains;

	for (int step = 0; step < MIXTURE_MAX_STEPS; step++)
	{
		double best_gain = 0;

		memset(gains, 0, index->ndomains * sizeof(double));
		mixture_gains(&problem, weights, gains);
		for (int32 d = 0; d < index->ndomains; d++)
		{
			/* Arithmetic on numbers that underflow is slow, and these are as good as zero. */
			weights[d] = weights[d] * gains[d] < 1e-100 ? 0 : weights[d] * gains[d];
			best_gain = Max(best_gain, gains[d]);
		}
		/* The problem is convex, so the largest gain bounds what is left to win. */
		if (log2_portable(best_gain) < MIXTURE_TOLERANCE)
			break;
	}
	return weights;
}
