/*
 * The weights that give a blend of domains the least cross-entropy on a target, found by
 * expectation-maximisation. Each weight may have a cap.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "uce/domains.h"
#include "util/logarithm.h"

/* A mixture is finished when no other can be better by more than this many bits. */
#define MIXTURE_TOLERANCE 1e-6
#define MIXTURE_MAX_STEPS 10000

/* The target words that some domain has, with each domain's share of them. */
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

typedef struct Ranked
{
	double key;
	int32 domain;
	double rest; /* the weight of this domain and of those after it */
} Ranked;

static int
compare_ranked(const void *left, const void *right)
{
	const Ranked *a = left;
	const Ranked *b = right;

	return a->key != b->key ? (a->key > b->key ? -1 : 1) : a->domain - b->domain;
}

/*
 * Scales weights so that they sum to one while none passes its cap, which is the maximisation step
 * under caps. What the domains with weight cannot supply comes from the others, by their size.
 */
static void
fit_under_caps(double *weights, const double *caps, int32 count, Ranked *order)
{
	double left = 1;
	double rest = 0;
	int32 full = 0;

	for (int32 d = 0; d < count; d++)
		order[d] = (Ranked){.key = weights[d] / caps[d], .domain = d};
	qsort(order, count, sizeof(Ranked), compare_ranked);
	for (int32 i = count - 1; i >= 0; i--)
		order[i].rest = rest += weights[order[i].domain];

	for (; full < count && order[full].key * left > order[full].rest; full++)
	{
		int32 d = order[full].domain;

		weights[d] = caps[d];
		left -= caps[d];
	}
	rest = full < count ? order[full].rest : 0;
	if (rest == 0)
		for (int32 i = full; i < count; i++)
			rest += weights[order[i].domain] = caps[order[i].domain];
	for (int32 i = full; i < count; i++)
		weights[order[i].domain] *= Max(left, 0) / rest;
}

/* The highest mean gain of any weights that the caps allow. */
static double
best_gain_under_caps(const double *gains, const double *caps, int32 count, Ranked *order)
{
	double left = 1;
	double best = 0;

	for (int32 d = 0; d < count; d++)
		order[d] = (Ranked){.key = gains[d], .domain = d};
	qsort(order, count, sizeof(Ranked), compare_ranked);
	for (int32 i = 0; i < count && left > 0; left -= caps[order[i++].domain])
		best += Min(left, caps[order[i].domain]) * order[i].key;
	return best;
}

/* Returns the best weights. The caps, if there are any, are above zero and sum to one or more. */
double *
domains_mixture(const DomainIndex *index, WordList target, const double *caps)
{
	MixtureProblem problem = pose_mixture(index, target);
	int32 count = index->ndomains;
	double *weights = palloc(count * sizeof(double));
	double *gains = palloc(count * sizeof(double));
	Ranked *order = palloc(count * sizeof(Ranked));

	if (problem.nwords == 0)
		return NULL;
	for (int32 d = 0; d < count; d++)
		weights[d] = 1.0 / count;
	if (caps != NULL)
		fit_under_caps(weights, caps, count, order);

	for (int step = 0; step < MIXTURE_MAX_STEPS; step++)
	{
		double best_gain = 0;

		memset(gains, 0, count * sizeof(double));
		mixture_gains(&problem, weights, gains);
		for (int32 d = 0; d < count; d++)
		{
			/* Arithmetic on numbers that underflow is slow, and these are as good as zero. */
			weights[d] = weights[d] * gains[d] < 1e-100 ? 0 : weights[d] * gains[d];
			best_gain = Max(best_gain, gains[d]);
		}
		if (caps != NULL)
		{
			fit_under_caps(weights, caps, count, order);
			best_gain = best_gain_under_caps(gains, caps, count, order);
		}
		/* The problem is convex, so the largest gain bounds what is left to win. */
		if (log2_portable(best_gain) < MIXTURE_TOLERANCE)
			break;
	}
	return weights;
}
