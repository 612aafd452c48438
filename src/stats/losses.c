/*
 * From the losses recorded for a row to the losses that are ranked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/losses.h"

void
losses_init(Losses *losses)
{
	*losses = (Losses){.items = palloc(16 * sizeof(Loss)), .capacity = 16};
}

void
losses_append(Losses *losses, Loss loss)
{
	if (losses->count == losses->capacity)
	{
		losses->capacity *= 2;
		losses->items = repalloc_huge(losses->items, losses->capacity * sizeof(Loss));
	}
	losses->items[losses->count++] = loss;
}

static bool
same_span(const Loss *a, const Loss *b)
{
	return a->start == b->start && a->end == b->end;
}

/* Orders by span, then from the latest step back, then by value. */
static int
compare_losses(const void *left, const void *right)
{
	const Loss *a = left;
	const Loss *b = right;

	CHECK_FOR_INTERRUPTS();
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->end != b->end)
		return a->end < b->end ? -1 : 1;
	if (a->step != b->step)
		return a->step > b->step ? -1 : 1;
	return (a->value > b->value) - (a->value < b->value);
}

/*
 * Leaves one loss for each span, in order: the mean of its latest steps. A step that was recorded
 * more than once counts once, with its lowest value, so that the order of the rows cannot matter.
 */
void
losses_reduce(Losses *losses, int last_steps)
{
	const Loss *end = losses->items + losses->count;

	if (losses->count <= 1)
		return;
	qsort(losses->items, losses->count, sizeof(Loss), compare_losses);
	losses->count = 0;
	for (const Loss *next = losses->items; next < end;)
	{
		Loss mean = *next;
		int steps = 1;

		for (next++; next < end && same_span(next, &mean); next++)
			if (steps < last_steps && next->step != next[-1].step)
				mean.value += (next->value - mean.value) / ++steps;
		losses->items[losses->count++] = mean;
	}
}
