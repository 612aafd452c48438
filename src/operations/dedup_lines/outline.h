/*
 * The outline of a text: all that dedup_lines needs to know of it, in 16 bytes a line.
 *
 * A text is read once, wherever it lives. Lines are counted and judged by their outlines alone.
 */
#ifndef CURATE_DEDUP_LINES_OUTLINE_H
#define CURATE_DEDUP_LINES_OUTLINE_H

#include "text/hash.h"
#include "util/wire.h"

#define ROW_WORDLESS 0x0001	 /* a rule, a number or the like, which has no hash */
#define ROW_FIXED 0x0002	 /* code, an answer, a numbered item or a marked heading */
#define ROW_LISTED 0x0004	 /* in a list or a table */
#define ROW_SENTENCE 0x0008	 /* ends as a statement does */
#define ROW_LEADS_ON 0x0010	 /* asks, or ends in a colon or the like */
#define ROW_NAMED 0x0020	 /* starts with a word or two and a colon */
#define ROW_LONG 0x0040		 /* has too many words for a name, a farewell or a bare answer */
#define ROW_LINK 0x0080		 /* a few plain words, as an entry of a menu has */
#define ROW_PHRASE 0x0100	 /* a link that is neither a name nor a title: "Skip to content" */
#define ROW_FURNITURE 0x0200 /* a menu in one line, a notice of copyright, a page number */
#define ROW_MARKED 0x0400	 /* starts as a heading of Markdown does */

/* The hashes of rows that differ only in their numbers differ only in these bits. */
#define NUMBER_BITS UINT64CONST(0xFFFF)

/* A line, or the lines of a wrapped sentence, with the blank lines after it. */
typedef struct Row
{
	uint64 hash;
	uint16 traits;
	uint16 size; /* in bytes, or as many as fit */
	uint16 lines;
	uint16 blanks;
} Row;

/* It lasts until the next is read. */
typedef struct Outline
{
	const Hash128 *text_hash;
	const Row *rows;
	int32 count;
} Outline;

extern void outline_write(Bytes text, StringInfo output);
extern Outline outline_read(Bytes input);

static inline bool
is_any(const Row *row, uint16 traits)
{
	return (row->traits & traits) != 0;
}

/* The number of rows in an outline of this size. */
static inline int32
outline_rows(size_t size)
{
	return (int32) (size / sizeof(Row)) - 1;
}

#endif
