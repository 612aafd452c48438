/*
 * What the common lines of one page show, and which of them go.
 *
 * That a line recurs is not enough: so do speakers, headings, labels and short answers. But those
 * stand among a page's own words, and boilerplate stands around them. So each place where a common
 * line stands is a vote, and the line is boilerplate if most of its places speak for that.
 */
#ifndef CURATE_DEDUP_LINES_PAGE_H
#define CURATE_DEDUP_LINES_PAGE_H

#include "operations/dedup_lines/outline.h"

typedef struct Trimming
{
	int32 *bounds; /* of the lines that go, a start and an end in turn */
	int32 nbounds;
	int64 lines_in; /* those that are not blank */
	int64 lines_out;
} Trimming;

/* Both take each row's place among the common lines, or -1, and an array by those places. */
extern void cast_votes(Outline outline, const int32 *places, int64 *balances);
extern Trimming trim_page(Outline outline, const int32 *places, const bool *boilerplate);

#endif
