/*
 * The rule of focus: how many facts to choose, from how many a model has got right, and what
 * each weighs.
 */
#ifndef CURATE_FOCUS_CHOICE_H
#define CURATE_FOCUS_CHOICE_H

#include "operations/prune/losses.h"
#include "util/quantile.h"

/* The facts of one group. */
typedef struct Choice
{
	LossPool pool; /* each fact's latest loss */
	struct steps_hash *right_by_step;
	int64 right_last; /* facts whose latest loss is right */
	int64 most_right; /* so, or in any one step */
} Choice;

extern void choice_init(Choice *choice);
extern void choice_add(Choice *choice, const Loss *history, size_t steps);
extern double choice_threshold(Choice *choice, double progress, bool drops);
extern void choice_clear(Choice *choice);
extern double choice_weight(double loss, double threshold);

#endif
