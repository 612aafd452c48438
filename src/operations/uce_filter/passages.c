/*
 * Joining a document's blocks into passages.
 *
 * The levels are the blocks' mean prices after total-variation denoising. Draw the running price
 * against the running words, put a tube of cut_price to either side, and pull a string taut through
 * it from end to end: the string's slopes are the levels. The string is
 * found in one walk, as a shortest path is, with a funnel of two chains from its last fixed corner.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/uce_filter/passages.h"

/* A passage with fewer words than this, and less than a tenth of its document's, is a scrap. */
#define SCRAP_WORDS 20

/* The marks at which the string may yet touch one side of the tube. */
typedef struct Chain
{
	int side; /* 1 for the upper side, and -1 for the lower */
	int32 *first;
	int32 *end;
} Chain;

typedef struct Funnel
{
	const Mark *marks;
	int32 nblocks;
	int64 cut_price;
	Mark apex; /* the last corner that is certain */
	Passage *next;
} Funnel;

static inline Mark
point_on(const Funnel *funnel, const Chain *chain, int32 mark)
{
	Mark point = funnel->marks[mark];

	point.price += mark < funnel->nblocks ? chain->side * funnel->cut_price : 0;
	return point;
}

/* Seen from a point, does b lie further than a towards a side? */
static inline bool
lies_beyond(Mark from, Mark a, Mark b, int side)
{
	return (double) (side * (b.price - from.price)) * (double) (a.words - from.words) >
		   (double) (side * (a.price - from.price)) * (double) (b.words - from.words);
}

/* Makes a chain's first mark the next corner of the string, which ends a passage. */
static void
fix_corner(Funnel *funnel, Chain *chain)
{
	int32 mark = *chain->first++;
	Mark corner = point_on(funnel, chain, mark);
	int64 price = Max(corner.price - funnel->apex.price, 0);

	*funnel->next++ =
		(Passage){mark, (float) ((double) price / (double) (corner.words - funnel->apex.words))};
	funnel->apex = corner;
}

/* Adds a mark to one chain. If that closes the funnel, the string bends round the other. */
static inline void
extend_chain(Funnel *funnel, Chain *chain, Chain *other, int32 mark)
{
	Mark point = point_on(funnel, chain, mark);

	for (; chain->end > chain->first; chain->end--)
	{
		Mark from =
			chain->end - 1 > chain->first ? point_on(funnel, chain, chain->end[-2]) : funnel->apex;

		if (lies_beyond(from, point_on(funnel, chain, chain->end[-1]), point, chain->side))
			break;
	}
	while (chain->end == chain->first && other->end > other->first && *other->first < mark &&
		   lies_beyond(funnel->apex, point_on(funnel, other, *other->first), point, other->side))
		fix_corner(funnel, other);
	*chain->end++ = mark;
}

static Passage
pool(const Mark *marks, int32 start, Passage first, Passage second)
{
	double words = (double) (marks[second.end].words - marks[start].words);
	double share = (double) (marks[first.end].words - marks[start].words) / words;

	return (Passage){second.end, (float) (share * first.level + (1 - share) * second.level)};
}

/*
 * A scrap above both its neighbours would be kept by itself, and a footer or a byline might be all
 * that is left of a page. So it joins the higher neighbour. Returns how many passages are left.
 */
static int32
pool_scraps(const Mark *marks, Passage *passages, int32 count)
{
	int64 all_words = marks[passages[count - 1].end].words - marks[0].words;
	int32 done = 0;

	for (int32 next = 0; next < count;)
	{
		Passage passage = passages[next++];

		for (;;)
		{
			int32 start = done > 0 ? passages[done - 1].end : 0;
			int64 words = marks[passage.end].words - marks[start].words;
			float before = done > 0 ? passages[done - 1].level : -1;
			float after = next < count ? passages[next].level : -1;

			if (words >= SCRAP_WORDS || 10 * words >= all_words ||
				passage.level < Max(before, after))
				break;
			if (after > before)
				passage = pool(marks, start, passage, passages[next++]);
			else
			{
				done--;
				passage =
					pool(marks, done > 0 ? passages[done - 1].end : 0, passages[done], passage);
			}
		}
		passages[done++] = passage;
	}
	return done;
}

int32
find_passages(const Mark *marks, int32 nblocks, int64 cut_price, Passage *passages)
{
	int32 *space = palloc_extended(2 * ((size_t) nblocks + 1) * sizeof(int32), MCXT_ALLOC_HUGE);
	Funnel funnel = {marks, nblocks, cut_price, marks[0], passages};
	Chain upper = {.side = 1};
	Chain lower = {.side = -1};
	int32 count;

	upper.first = upper.end = space;
	lower.first = lower.end = upper.first + nblocks + 1;
	for (int32 mark = 1; mark <= nblocks; mark++)
	{
		CHECK_FOR_INTERRUPTS();
		/* Where cuts are free, each block stands alone, even beside one of the same level. */
		if (cut_price == 0)
			*upper.end++ = mark;
		else
		{
			extend_chain(&funnel, &upper, &lower, mark);
			if (mark < nblocks)
				extend_chain(&funnel, &lower, &upper, mark);
		}
	}
	while (upper.first < upper.end)
		fix_corner(&funnel, &upper);
	pfree(space);
	count = (int32) (funnel.next - passages);
	return cut_price > 0 && count > 1 ? pool_scraps(marks, passages, count) : count;
}
