/*
 * The rule of focus.
 *
 * The share of facts that a model gets right reaches 1 if it has room, and otherwise stalls at what
 * it can hold. So the choice narrows from all facts to a little more than that share. It takes the
 * highest share so far, since a model that forgets for a while would else be given ever fewer
 * facts.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "operations/focus/choice.h"

/* Without some facts that it does not know yet, a model could never show that it has room. */
#define HEADROOM 1.1

/* Beside 1 for a token that is in no fact. */
#define PEAK_WEIGHT 16
#define LEARNED_WEIGHT 4

/* Keeps rounding from adding a fact where the exact count is whole. */
#define TOLERANCE 1e-12

typedef struct StepCount
{
	int64 step;
	int64 right;
	char status;
} StepCount;

#define SH_PREFIX steps
#define SH_ELEMENT_TYPE StepCount
#define SH_KEY_TYPE int64
#define SH_KEY step
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key) ^ (uint32) ((key) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static pg_attribute_unused() inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
choice_init(Choice *choice)
{
	*choice = (Choice){.right_by_step = steps_create(CurrentMemoryContext, 16, NULL)};
	loss_pool_init(&choice->pool);
}

/* Makes it ready for another group. */
void
choice_clear(Choice *choice)
{
	steps_destroy(choice->right_by_step);
	choice->right_by_step = steps_create(choice->pool.context, 16, NULL);
	choice->right_last = choice->most_right = 0;
	loss_pool_clear(&choice->pool);
}

/* Adds a fact, with one loss for each step that scored it, the latest first. */
void
choice_add(Choice *choice, const Loss *history, size_t steps)
{
	loss_pool_add(&choice->pool, history[0].value);
	/* Where a step is one batch, only the latest losses together show what the model knows. */
	choice->right_last += history[0].correct;
	choice->most_right = Max(choice->most_right, choice->right_last);
	for (size_t i = 0; i < steps; i++)
		if (history[i].correct)
		{
			bool found;
			StepCount *count = steps_insert(choice->right_by_step, history[i].step, &found);

			count->right = found ? count->right + 1 : 1;
			choice->most_right = Max(choice->most_right, count->right);
		}
}

/*
 * Returns the highest loss that is chosen, or NaN if there are no facts.
 *
 * A fact that is dropped is soon far from learned, and hardly comes back. So a choice that drops
 * leaves room for what the model will learn at its present pace. It drops nothing if the model may
 * yet learn all, as it would if the share grew with the square of the time.
 */
double
choice_threshold(Choice *choice, double progress, bool drops)
{
	double facts = (double) choice->pool.count;
	double elapsed = drops ? progress : 1;
	double share;
	double chosen;

	if (facts == 0)
		return NAN;
	share = HEADROOM * (double) Max(choice->most_right, 1) / facts;
	/* Fewer facts help a model to start learning. At the end, there is no time left for that. */
	if ((choice->most_right == 0 && progress == 1) || share >= elapsed * elapsed)
		share = 1;
	else
		share /= elapsed;
	chosen = ceil(facts * pow(share, progress) * (1 - TOLERANCE));
	return loss_pool_at(&choice->pool, (int64) Max(1, Min(chosen, facts)) - 1);
}

/*
 * Returns the weight of a span's tokens. It peaks at the threshold, where facts are about to be
 * learned or lost. More weight on those that are well learned only makes a model overfit.
 *
 * Above the threshold it falls with the loss, not at once. While a model knows little, losses lie
 * close together, their order is mostly chance, and all facts weigh about the same. Once they lie
 * far apart, the facts that will not fit stop competing with those that can.
 */
double
choice_weight(double loss, double threshold)
{
	double nearness = loss == threshold ? 1 : Min(loss, threshold) / Max(loss, threshold);

	if (loss <= threshold)
		return Max(LEARNED_WEIGHT, rint(PEAK_WEIGHT * nearness));
	return Max(1, rint(PEAK_WEIGHT * nearness * nearness * nearness));
}
