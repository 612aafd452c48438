/*
 * Putting words in byte order.
 */
#ifndef CURATE_WORD_SORT_H
#define CURATE_WORD_SORT_H

#include "text/word_table.h"

/* A word with eight of its bytes at hand, so that sorting seldom follows the pointer. */
typedef struct SortedWord
{
	uint64 bytes;
	const WordCount *word;
} SortedWord;

extern int compare_words(const WordCount *a, const WordCount *b);
extern SortedWord *sort_words(const WordCount *words, size_t nwords);

#endif
