/*
 * What the UCE filter decides about one document, whatever its method.
 */
#ifndef CURATE_UCE_FILTER_VERDICT_H
#define CURATE_UCE_FILTER_VERDICT_H

#include "text/blocks.h"
#include "text/hash.h"
#include "util/wire.h"

typedef struct Document
{
	Bytes key;
	uint64 group;
	Bytes text; /* its data is NULL for a NULL text */

	/* Only the priced method has these. */
	bool whole; /* must it be kept or dropped in one piece? */
	int64 cost; /* zero if it has none */
} Document;

/* The lines that a document loses, gathered unit by unit. It starts as all zero. */
typedef struct LineEdit
{
	int32 nbounds;
	int32 *bounds; /* pairs of a first line and the line after the last */

	int32 capacity;
	int32 last_kept;   /* line */
	int32 bounds_kept; /* how many bounds lie before that line */
	bool lost_words;
} LineEdit;

typedef struct Verdict
{
	const Hash128 *text_hash; /* NULL for a NULL text */
	double score;
	int64 words_in;
	int64 words_out;
	bool damaged; /* does a cut fall inside code, a table or an exercise? */
	LineEdit edit;
} Verdict;

extern void edit_unit(LineEdit *edit, int32 start, int32 end, bool kept);
extern void edit_end(LineEdit *edit, int32 nlines);
extern bool lines_are_bound(Lines lines, int32 first, int32 second);

extern void put_edit(StringInfo output, const LineEdit *edit);
extern LineEdit take_edit(Bytes *input);
extern void put_text_hash(StringInfo output, Bytes text);
extern const Hash128 *take_text_hash(Bytes *input);

#endif
