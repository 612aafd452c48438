/*
 * The UCE filter's decisions so far, in a form that any worker or shard can apply to a document.
 *
 * Units, which are lines or documents, are ordered by falling score, then by key, then by line.
 * A round scores them against the counts of the last round's survivors, and has for each group a
 * cut in that order. A unit survives if it comes before the cut in every round. So no node has to
 * remember anything about a unit from one pass to the next.
 */
#ifndef CURATE_FILTER_PLAN_H
#define CURATE_FILTER_PLAN_H

#include "stats/uce.h"
#include "stats/wire.h"
#include "text/hash.h"

#define MAX_ROUNDS 100
#define MAX_GROUPS 100000
#define MAX_BIN_BITS 8

/* A score as an integer of the same order. */
typedef uint64 Rank;

/* The first place in the order that is removed. All zero keeps everything. */
typedef struct Cut
{
	Rank rank;
	Bytes key;
	int32 line;
	Rank ceiling; /* while the exact cut is being sought: no unit above this is in doubt */
} Cut;

typedef struct Round
{
	Coverage coverage;
	Cut *cuts; /* one for each group; NULL in a last round that has not been cut yet */
} Round;

typedef struct FilterPlan
{
	Tokenizer tokenizer;
	bool by_line;	  /* are the units lines, or documents? */
	bool per_word;	  /* is a score divided by the unit's words? */
	bool count_units; /* is the budget in units, or in words? */
	int bin_bits;	  /* a histogram has 2^bin_bits bins for each doubling of the score */

	int32 nwords;
	WordCount *words;
	Counts target;

	int32 ngroups;
	uint64 *groups; /* hashes, in ascending order */

	int nrounds;
	Round rounds[MAX_ROUNDS];
} FilterPlan;

extern void plan_write(const FilterPlan *plan, StringInfo output);
extern void plan_read(FilterPlan *plan, Bytes input);
extern Hash128 plan_digest(Bytes input);
extern void plan_set_target(FilterPlan *plan, WordCount *words, int32 nwords);
extern int32 plan_find_group(const FilterPlan *plan, uint64 group);
extern void check_same_rows(bool same);
extern void check_group_limit(int32 ngroups);

#define RANK_SIGN (UINT64CONST(1) << 63)

static inline Rank
score_rank(double score)
{
	uint64 bits;

	memcpy(&bits, &score, sizeof(bits));
	return bits & RANK_SIGN ? ~bits : bits | RANK_SIGN;
}

static inline double
rank_score(Rank rank)
{
	uint64 bits = rank & RANK_SIGN ? rank & ~RANK_SIGN : ~rank;
	double score;

	memcpy(&score, &bits, sizeof(score));
	return score;
}

/* A rank's bin is its sign, its exponent and the first bits of its mantissa. */
static inline int
bin_shift(const FilterPlan *plan)
{
	return 52 - plan->bin_bits;
}

#endif
