/*
 * Joining a document's blocks into passages.
 *
 * At a threshold t, the best set of blocks to keep has the highest sum of (price - t * words), less
 * a fixed price for each change between kept and removed. As t falls that set only grows, so each
 * block has a level, the threshold below which it is kept. Neighbours of one level are a passage.
 * The levels answer for every threshold at once, so text can be judged before the cut is known.
 *
 * A level rises only where text may resume. To keep the opening, none is above the first.
 */
#ifndef CURATE_UCE_FILTER_PASSAGES_H
#define CURATE_UCE_FILTER_PASSAGES_H

/* A document's sums up to the start of a block. Each block has at least one word. */
typedef struct Mark
{
	int64 words;
	int64 price;
	bool resumes; /* may the block stay if the one before it goes? */
} Mark;

typedef struct Passage
{
	int32 end;	 /* the block after its last */
	float level; /* a price for a word */
} Passage;

/* There is one mark more than blocks, and room for a passage for each block. Returns how many. */
extern int32 find_passages(const Mark *marks, int32 nblocks, int64 cut_price, bool keep_opening,
						   Passage *passages);

#endif
