/*
 * Targets, prepared once and shared.
 *
 * With GROUP BY, thousands of aggregate states use one target. The backend keeps one copy of each
 * target in use, found by its digest, and a few that were used lately.
 */
#ifndef CURATE_TARGET_H
#define CURATE_TARGET_H

#include "lib/ilist.h"
#include "types/unigram.h"

typedef struct Target
{
	dlist_node node;
	MemoryContext context;
	int pins;
	const Unigram *unigram;
	Vocabulary *vocabulary; /* made on demand, like the bag */
	Bag bag;
	Bytes outline; /* made on demand */
} Target;

extern Target *target_get(const Unigram *unigram);
extern Bytes target_outline(Target *target);
extern Target *target_from_outline(Bytes outline);
extern void target_pin(Target *target, MemoryContext holder);
extern const Vocabulary *target_vocabulary(Target *target);
extern const Bag *target_bag_of(Target *target, Bytes text);

#endif
