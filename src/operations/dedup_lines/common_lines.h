/*
 * The lines that many pages hold, and which of them are boilerplate. This is the stored state.
 */
#ifndef CURATE_DEDUP_LINES_COMMON_LINES_H
#define CURATE_DEDUP_LINES_COMMON_LINES_H

#include "operations/dedup_lines/outline.h"
#include "util/hash_filter.h"

typedef struct CommonLines
{
	int64 max_documents; /* each line is in more than this many */
	int32 count;
	int64 *hashes; /* in order */
	bool *boilerplate;
	HashFilter filter;
} CommonLines;

typedef struct Census Census;

/* Takes every outline of a corpus, in any order. A limit of 0 is one that suits its size. */
extern Census *census_begin(void);
extern void census_add(Census *census, Datum outline);
extern CommonLines census_end(Census *census, int64 max_documents);

extern void common_lines_index(CommonLines *common);
extern const int32 *common_lines_find(const CommonLines *common, Outline outline);
extern void common_lines_write(const CommonLines *common, StringInfo output);
extern CommonLines common_lines_read(Bytes input);

#endif
