/*
 * Fitting the prices of words to a sample of the corpus, in memory.
 */
#ifndef CURATE_UCE_FILTER_FIT_H
#define CURATE_UCE_FILTER_FIT_H

#include "operations/uce_filter/price_list.h"

/* What a group may keep of its weight. */
typedef struct FitBudget
{
	double share;
	double amount; /* of the whole corpus, if the share is zero */
	double rate;   /* the share of the corpus that the sample is */
} FitBudget;

typedef struct Sample Sample;

extern Sample *sample_create(int32 nwords);
extern void sample_add(Sample *sample, Bytes input);
extern int32 count_commonest(Counts target);
extern double foreign_share(const Sample *sample, Counts target);
extern void fit_prices(PriceList *list, Counts target, Sample *sample, FitBudget budget,
					   double cut_cost);

#endif
