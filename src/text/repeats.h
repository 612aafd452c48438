/*
 * How much a text repeats itself. Words, lines and paragraphs are known here by 64-bit hashes.
 */
#ifndef CURATE_REPEATS_H
#define CURATE_REPEATS_H

#define LONGEST_NGRAM 10

/* A word, a line or a paragraph. */
typedef struct Piece
{
	uint64 hash;
	int32 chars_before; /* in the pieces before it. One more piece, after the last, has them all. */
} Piece;

/* The pieces that equal an earlier one. */
typedef struct Repeats
{
	int32 count;
	int32 chars;
} Repeats;

/* Characters, by the length of the n-gram. */
typedef struct NgramRepeats
{
	int64 top[LONGEST_NGRAM + 1];	   /* in all copies of the most frequent, if it has several */
	int32 repeated[LONGEST_NGRAM + 1]; /* in those that equal an earlier one, each counted once */
} NgramRepeats;

/* No top 2-, 3- or 4-gram has more characters, nor have the repeats of any longer n-grams. */
typedef struct NgramBounds
{
	int64 top;
	int32 repeated;
} NgramBounds;

extern NgramBounds bound_ngram_repeats(const Piece *words, int32 count);
extern Repeats count_repeats(const Piece *pieces, int32 count);
extern NgramRepeats count_ngram_repeats(const Piece *words, int32 count);

/* The hash of a sequence, from that of its start and that of one more element. */
static inline uint64
hash_extend(uint64 hash, uint64 next)
{
	hash = (hash ^ hash >> 32) * UINT64CONST(0x9E3779B97F4A7C15) + next;
	return (hash ^ hash >> 29) * UINT64CONST(0xBF58476D1CE4E5B9);
}

#endif
