/*
 * The words that may label a quiz's choices, as in "Option 2:", "(iii)" or
 * "4.".
 */
#ifndef CURATE_LABELS_H
#define CURATE_LABELS_H

#include "text/word_hashes.h"

#define LABEL_SLOTS 1024

/* A table by hash, since every word of every document is looked up. */
typedef struct Labels
{
	uint32 words[LABEL_SLOTS];
	uint8 kinds[LABEL_SLOTS];
} Labels;

extern void labels_init(Labels *labels);
extern int32 find_labels(const Labels *labels, WordHashes words, int32 **places);

#endif
