/*
 * A rule that finds the spans of plain prose that probably state a fact.
 *
 * Names, numbers and dates are marked, and marked words that stand together make one span. A
 * span is left out if it opens the text, where it is the subject, or if it says nothing new,
 * since a model can copy it from the context. docs/pruning.md has the details.
 */
#ifndef CURATE_FACTS_H
#define CURATE_FACTS_H

/* Takes a half-open range of code points, counted from 0. Spans come in order and never overlap. */
typedef void (*FactCallback)(int32 start, int32 end, void *argument);

extern void find_facts(const char *text, int32 size, FactCallback callback, void *argument);

#endif
