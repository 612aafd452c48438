/*
 * The probabilities that fastText reports for a text, under each of its losses.
 */
#ifndef CURATE_CLASSIFY_PROBABILITIES_H
#define CURATE_CLASSIFY_PROBABILITIES_H

#include "operations/classify/embedding.h"

extern double *label_probabilities(const Classifier *model, const float *mean, bool only_best);
extern uint32 *likeliest_labels(const Classifier *model, const double *probabilities, uint32 count);

#endif
