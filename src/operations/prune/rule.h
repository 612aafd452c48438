/*
 * The rule of loss-ranked pruning.
 */
#ifndef CURATE_PRUNE_RULE_H
#define CURATE_PRUNE_RULE_H

#include <math.h>

#include "util/draw.h"

/* The losses that may be kept, both ends included. */
typedef struct Cut
{
	double low;
	double high; /* the threshold */
} Cut;

typedef struct PruneRule
{
	Cut cut;
	double min_probability; /* 1 for the method "head" */
} PruneRule;

extern PruneRule prune_rule(const char *method, double min_probability);

static inline bool
loss_is_valid(double loss)
{
	return isfinite(loss) && loss >= 0;
}

static inline double
rule_probability(PruneRule rule, double loss)
{
	if (loss < rule.cut.low || loss > rule.cut.high)
		return 0;
	/* Only "head" ranks differences of losses, whose ratio would mean nothing. */
	if (loss == rule.cut.high || rule.min_probability == 1)
		return 1;
	return Max(loss / rule.cut.high, rule.min_probability);
}

#endif
