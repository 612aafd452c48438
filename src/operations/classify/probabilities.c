/*
 * The probabilities that fastText reports for a text, under each of its losses.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "operations/classify/probabilities.h"

/* fastText adds this before each logarithm, and so it is part of what fastText reports. */
#define SMOOTHING 1e-5

/* Its sigmoid for one-vs-all is a table with this many steps for each unit, out to this limit. */
#define SIGMOID_STEPS 32
#define SIGMOID_LIMIT 8

/* C libraries disagree in the last bit of exp(). This uses only what IEEE 754 defines exactly. */
static double
exp_portable(double x)
{
	static const double inverses[] = {1,	   1.0 / 2, 1.0 / 3, 1.0 / 4, 1.0 / 5,
									  1.0 / 6, 1.0 / 7, 1.0 / 8, 1.0 / 9, 1.0 / 10};
	double bounded = Max(Min(x, 700), -700);
	double exponent = floor(bounded * M_LOG2E + 0.5);
	double rest = bounded - exponent * M_LN2;
	double sum = 1;

	for (int i = lengthof(inverses) - 1; i >= 0; i--)
		sum = 1 + sum * (rest * inverses[i]);
	return ldexp(sum, (int) exponent);
}

static double
sigmoid(double x)
{
	return 1 / (1 + exp_portable(-x));
}

static double
stepped_sigmoid(double x)
{
	if (fabs(x) > SIGMOID_LIMIT)
		return x > 0;
	return sigmoid(floor(x * SIGMOID_STEPS) / SIGMOID_STEPS);
}

static double
logit(const Classifier *model, const float *mean, uint32 number)
{
	float result;

	CHECK_FOR_INTERRUPTS();
	if (model->folded)
		result = mean[number];
	else
	{
		const FourFloats *row =
			(const FourFloats *) (model->output + (size_t) number * model->width);
		FourFloats sum = {0};

		for (uint32 i = 0; i < model->width / 4; i++)
			sum += row[i] * ((const FourFloats *) mean)[i];
		result = (sum[0] + sum[1]) + (sum[2] + sum[3]);
	}
	classifier_check(isfinite(result), "Its weights give a result that is not a finite number.");
	return result;
}

static void
softmax(const Classifier *model, const float *mean, double *probabilities)
{
	double highest = 0;
	double total = 0;

	/* The last label's logit is zero. */
	for (uint32 i = 0; i < model->nlogits; i++)
	{
		probabilities[i] = logit(model, mean, i);
		highest = Max(highest, probabilities[i]);
	}
	for (uint32 i = 0; i < model->header.nlabels; i++)
	{
		probabilities[i] = exp_portable(probabilities[i] - highest);
		total += probabilities[i];
	}
	for (uint32 i = 0; i < model->header.nlabels; i++)
		probabilities[i] = probabilities[i] / total + SMOOTHING;
}

/* Goes down the tree, but not below a node whose probability is under the cutoff. */
static void
hierarchical_softmax(const Classifier *model, const float *mean, double cutoff,
					 double *probabilities)
{
	uint32 nlabels = model->header.nlabels;

	probabilities[nlabels + model->nlogits - 1] = 1;
	for (uint32 node = model->nlogits; node-- > 0;)
	{
		double reached = probabilities[nlabels + node];
		double right;

		if (reached < cutoff)
			continue;
		right = sigmoid(logit(model, mean, node));
		probabilities[model->tree[2 * node]] = reached * (1 - right + SMOOTHING);
		probabilities[model->tree[2 * node + 1]] = reached * (right + SMOOTHING);
	}
}

/* Returns a probability for each label. With only_best, any but the highest may be zero instead. */
double *
label_probabilities(const Classifier *model, const float *mean, bool only_best)
{
	uint32 nlabels = model->header.nlabels;
	double *probabilities = palloc0((nlabels + model->nlogits) * sizeof(double));

	if (model->header.loss == LOSS_SOFTMAX)
		softmax(model, mean, probabilities);
	else if (model->header.loss == LOSS_HIERARCHICAL)
		/* The likeliest label has at least the average probability. */
		hierarchical_softmax(model, mean, only_best ? 0.5 / nlabels : 0, probabilities);
	else
		for (uint32 i = 0; i < nlabels; i++)
			probabilities[i] = stepped_sigmoid(logit(model, mean, i)) + SMOOTHING;
	return probabilities;
}

/* Ties fall to the later label, as in fastText. */
static int
compare_labels(const void *a, const void *b, void *context)
{
	const double *probabilities = context;
	uint32 left = *(const uint32 *) a;
	uint32 right = *(const uint32 *) b;

	if (probabilities[left] != probabilities[right])
		return probabilities[left] > probabilities[right] ? -1 : 1;
	return (left < right) - (left > right);
}

/* Returns the numbers of at least so many labels, the likeliest first. */
uint32 *
likeliest_labels(const Classifier *model, const double *probabilities, uint32 count)
{
	uint32 nlabels = model->header.nlabels;
	uint32 *labels = palloc0((count == 1 ? 1 : nlabels) * sizeof(uint32));

	if (count == 1)
	{
		for (uint32 i = 1; i < nlabels; i++)
			if (probabilities[i] >= probabilities[*labels])
				*labels = i;
		return labels;
	}
	for (uint32 i = 0; i < nlabels; i++)
		labels[i] = i;
	qsort_arg(labels, nlabels, sizeof(uint32), compare_labels, (void *) probabilities);
	return labels;
}
