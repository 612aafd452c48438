/*
 * Joining a document's blocks into passages.
 *
 * The levels are the blocks' mean prices after total-variation denoising. Draw the running price
 * against the running words, put a tube of cut_price to either side, and pull a string taut through
 * it from end to end: the string's slopes are the levels. The string is
 * found in one walk, as a shortest path is, with a funnel of two chains from its last fixed corner.
 * Where text may not resume, the tube has no upper side, so that the slope cannot rise there.
 */
#include "postgres.h"

#include <math.h>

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
	int64 price = corner.price - funnel->apex.price;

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
 * that is left of a page. So it joins the higher neighbour. A passage that is above the one before
 * it, where text may not resume, joins that one. Returns how many passages are left.
 */
static int32
pool_passages(const Mark *marks, Passage *passages, int32 count, int64 scrap_words)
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
			float before = done > 0 ? passages[done - 1].level : -INFINITY;
			float after = next < count ? passages[next].level : -INFINITY;
			bool stranded = done > 0 && !marks[start].resumes && passage.level > before;

			if (!stranded && (words >= scrap_words || 10 * words >= all_words ||
							  passage.level < Max(before, after)))
				break;
			if (!stranded && after > before)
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

/*
 * The passages that are better than the opening pay for it: they and it get their common mean. A
 * passage below that mean takes no part, so the mean rises until none drops out. Returns how many
 * passages are left.
 */
static int32
raise_opening(const Mark *marks, Passage *passages, int32 count)
{
	double first_words = (double) (marks[passages[0].end].words - marks[0].words);
	float level = passages[0].level;
	int32 done = 0;

	for (;;)
	{
		double words = first_words;
		double price = words * passages[0].level;

		CHECK_FOR_INTERRUPTS();
		for (int32 i = 1; i < count; i++)
		{
			double own = (double) (marks[passages[i].end].words - marks[passages[i - 1].end].words);

			words += passages[i].level > level ? own : 0;
			price += passages[i].level > level ? own * passages[i].level : 0;
		}
		if ((float) (price / words) <= level)
			break;
		level = (float) (price / words);
	}
	passages[0].level = level;
	for (int32 i = 0; i < count; i++)
	{
		Passage passage = {passages[i].end, Max(0, Min(passages[i].level, level))};

		done -= done > 0 && passages[done - 1].level == passage.level;
		passages[done++] = passage;
	}
	return done;
}

int32
find_passages(const Mark *marks, int32 nblocks, int64 cut_price, bool keep_opening,
			  Passage *passages)
{
	int32 *space;
	Funnel funnel = {marks, nblocks, cut_price, marks[0], passages};
	Chain upper = {.side = 1};
	Chain lower = {.side = -1};
	int64 scrap_words = cut_price > 0 ? SCRAP_WORDS : 0;
	int32 mark = 1;
	int32 count;

	if (nblocks == 1)
	{
		*passages = (Passage){1, (float) ((double) (marks[1].price - marks[0].price) /
										  (double) (marks[1].words - marks[0].words))};
		return 1;
	}
	space = palloc_extended(2 * ((size_t) nblocks + 1) * sizeof(int32), MCXT_ALLOC_HUGE);
	upper.first = upper.end = space;
	lower.first = lower.end = upper.first + nblocks + 1;
	/* The rest is judged as if the opening stayed, which pins the string to the tube's lower side.
	 */
	if (keep_opening && nblocks > 0)
	{
		while (mark < nblocks && marks[mark].words - marks[0].words < scrap_words)
			mark++;
		*lower.end++ = mark++;
		fix_corner(&funnel, &lower);
	}
	for (; mark <= nblocks; mark++)
	{
		CHECK_FOR_INTERRUPTS();
		/* Where cuts are free, each block stands alone, even beside one of the same level. */
		if (cut_price == 0)
		{
			*upper.end++ = mark;
			continue;
		}
		if (mark == nblocks || marks[mark].resumes)
			extend_chain(&funnel, &upper, &lower, mark);
		if (mark < nblocks)
			extend_chain(&funnel, &lower, &upper, mark);
	}
	while (upper.first < upper.end)
		fix_corner(&funnel, &upper);
	pfree(space);
	count = (int32) (funnel.next - passages);
	if (count > 1 && keep_opening)
	{
		count = pool_passages(marks, passages, count, scrap_words);
		count = raise_opening(marks, passages, count);
	}
	return count;
}
