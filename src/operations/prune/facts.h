/*
 * What prune or focus decided of each span of a row, packed into one column of the row's decision.
 */
#ifndef CURATE_PRUNE_FACTS_H
#define CURATE_PRUNE_FACTS_H

#include "operations/prune/losses.h"

/* These numbers are stored. */
typedef enum Verdict
{
	VERDICT_KEPT = 0,
	VERDICT_OVER_CAPACITY = 1,
	VERDICT_WELL_LEARNED = 2,
	VERDICT_CHOSEN = 3,
	VERDICT_NOT_CHOSEN = 4
} Verdict;

extern const char *const verdict_reasons[];

extern void begin_facts(StringInfo facts);
extern void put_fact(StringInfo facts, Loss loss, Verdict verdict);

#endif
