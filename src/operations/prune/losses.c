/*
 * From the losses recorded for a row to the losses that are ranked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/prune/losses.h"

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

static int
compare_spans(const Loss *a, const Loss *b)
{
	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

/* Orders by span, then from the latest step back, then by value. */
static int
compare_losses(const void *left, const void *right)
{
	const Loss *a = left;
	const Loss *b = right;
	int order = compare_spans(a, b);

	CHECK_FOR_INTERRUPTS();
	if (order != 0)
		return order;
	if (a->step != b->step)
		return a->step > b->step ? -1 : 1;
	if (a->value != b->value)
		return a->value < b->value ? -1 : 1;
	if (a->tokens != b->tokens)
		return a->tokens > b->tokens ? -1 : 1;
	return b->correct - a->correct;
}

/*
 * Sorts by span, and then from the latest step back. A step that was recorded more than once keeps
 * its lowest value, so that the order of the rows cannot matter.
 */
void
losses_drop_repeats(Losses *losses)
{
	Loss *items = losses->items;
	size_t last = 0;

	if (losses->count <= 1)
		return;
	qsort(items, losses->count, sizeof(Loss), compare_losses);
	for (size_t i = 1; i < losses->count; i++)
		if (!same_span(&items[i], &items[last]) || items[i].step != items[last].step)
			items[++last] = items[i];
	losses->count = last + 1;
}

/* Leaves one loss for each span, in order: the mean of its latest steps. */
void
losses_reduce(Losses *losses, int last_steps)
{
	const Loss *end;

	losses_drop_repeats(losses);
	end = losses->items + losses->count;
	losses->count = 0;
	for (const Loss *next = losses->items; next < end;)
	{
		Loss mean = *next;
		int steps = 1;

		for (next++; next < end && same_span(next, &mean); next++)
			if (steps < last_steps)
				mean.value += (next->value - mean.value) / ++steps;
		losses->items[losses->count++] = mean;
	}
}

/* Takes from each loss the reference's for its span, or drops it for lack of one. Both are reduced.
 */
void
losses_subtract(Losses *losses, const Losses *reference, bool per_token)
{
	size_t count = losses->count;
	size_t other = 0;

	losses->count = 0;
	for (size_t i = 0; i < count; i++)
	{
		Loss loss = losses->items[i];

		while (other < reference->count && compare_spans(&reference->items[other], &loss) < 0)
			other++;
		if (other == reference->count || compare_spans(&reference->items[other], &loss) != 0)
			continue;
		/* The reference may have another tokenizer, so its own count of tokens will not do. */
		loss.value -=
			reference->items[other].value / (double) (per_token ? Max(loss.tokens, 1) : 1);
		losses->items[losses->count++] = loss;
	}
}

/* Writes a loss exactly, in the same bytes on every machine. */
void
put_loss(StringInfo output, double loss)
{
	uint64 bits;

	memcpy(&bits, &loss, sizeof(bits));
	put_fixed(output, bits, sizeof(bits));
}

double
take_loss(Bytes *input)
{
	uint64 bits = take_fixed(input, sizeof(bits));
	double loss;

	memcpy(&loss, &bits, sizeof(loss));
	return loss;
}
