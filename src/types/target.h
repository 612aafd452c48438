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
	Bytes written[2]; /* without and with its words, made on demand */
	Bytes read;		  /* the form in which it came from another process */
} Target;

extern Target *target_get(const Unigram *unigram);
extern const Unigram *whole_unigram(const Target *target);
extern void target_write(Target *target, bool with_words, StringInfo output);
extern Target *target_read(Bytes *input, bool with_words);
extern void target_pin(Target *target, MemoryContext holder);
extern const Vocabulary *target_vocabulary(Target *target);
extern const Bag *target_bag_of(Target *target, Bytes text);

#endif
