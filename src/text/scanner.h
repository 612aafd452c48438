/*
 * Word boundaries.
 */
#ifndef CURATE_SCANNER_H
#define CURATE_SCANNER_H

#include "text/scratch.h"

/* A padded text is followed by this many zero bytes, so that it can be read in whole blocks. */
#define TEXT_PADDING 128

#define BLOCK_SIZE 64

/* A bit for each byte of a block. */
typedef struct BlockMasks
{
	uint64 word;  /* bytes of words */
	uint64 leads; /* first bytes of the characters outside ASCII */
} BlockMasks;

/* Where a word starts and ends, in bytes. */
typedef struct WordSpan
{
	int32 start;
	int32 end;
} WordSpan;

/* One look at a padded text. What it finds lasts until the next. */
typedef struct TextScan
{
	const char *text;
	int32 size;
	bool keep_marks; /* does a mark or joiner continue a word that has begun? */
	bool fold;

	/* Set by scan_characters(). */
	int32 ndoubts;
	int32 *doubts; /* the offsets of characters that normalising may change or move */
	bool has_marks;
	bool needs_dictionary;
} TextScan;

extern void scan_characters(TextScan *scan);
extern int32 list_word_edges(const BlockMasks *masks, int32 nblocks, int32 *edges);
extern int32 scan_words(const TextScan *scan, Scratch *spans);

/* Copies text to an offset of a scratch space, pads it, and returns the start of the space. */
static inline char *
pad_text(Scratch *scratch, int32 offset, const char *text, int32 size)
{
	char *padded = scratch_reserve(scratch, offset + size + TEXT_PADDING);

	memcpy(padded + offset, text, size);
	memset(padded + offset + size, 0, TEXT_PADDING);
	return padded;
}

#endif
