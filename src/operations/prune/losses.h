/*
 * From the losses recorded for a row to the losses that are ranked.
 */
#ifndef CURATE_PRUNE_LOSSES_H
#define CURATE_PRUNE_LOSSES_H

#include "util/wire.h"

/* A step that sorts before any that was recorded. */
#define NO_STEP PG_INT64_MIN
#define NO_TOKENS (-1)

/* A loss of one span, or of the whole row if start and end are 0. */
typedef struct Loss
{
	int32 start;
	int32 end;
	int64 step;
	double value;
	int32 tokens;
	bool correct;
} Loss;

typedef struct Losses
{
	Loss *items;
	size_t count;
	size_t capacity;
} Losses;

static inline bool
same_span(const Loss *a, const Loss *b)
{
	return a->start == b->start && a->end == b->end;
}

extern void losses_init(Losses *losses);
extern void losses_append(Losses *losses, Loss loss);
extern void losses_drop_repeats(Losses *losses);
extern void losses_reduce(Losses *losses, int last_steps);
extern void losses_subtract(Losses *losses, const Losses *reference, bool per_token);

extern void put_loss(StringInfo output, double loss);
extern double take_loss(Bytes *input);

#endif
