/*
 * The rule of loss-ranked pruning, and the random draws that operations share.
 */
#ifndef CURATE_PRUNE_RULE_H
#define CURATE_PRUNE_RULE_H

#include <math.h>

#include "stats/wire.h"

typedef struct PruneRule
{
	double threshold;
	double min_probability; /* 1 for the method "head" */
} PruneRule;

extern PruneRule prune_rule(const char *method, double min_probability);
extern uint64 draw_stream(Bytes operation, int64 seed);
extern double draw(uint64 stream, Bytes key, int32 span_start, int32 span_end);

static inline bool
loss_is_valid(double loss)
{
	return isfinite(loss) && loss >= 0;
}

static inline double
rule_probability(PruneRule rule, double loss)
{
	if (loss >= rule.threshold)
		return loss == rule.threshold;
	return Max(loss / rule.threshold, rule.min_probability);
}

#endif
