/*
 * The similarity of two texts, and the MinHash signatures that estimate it.
 *
 * Similarity is the Jaccard index of the texts' sets of word 5-grams. Each byte of a signature
 * stands for the 5-gram that comes first in one random order (Broder, 1997; Li and König, 2010).
 * Signatures are stored, so the way that they are made can never change.
 */
#ifndef CURATE_DEDUP_MINHASH_H
#define CURATE_DEDUP_MINHASH_H

#include "text/simd.h"
#include "text/word_hashes.h"
#include "util/wire.h"

#define SHINGLE_WORDS 5
#define SIGNATURE_SIZE 192

typedef struct Signature
{
	uint8 bytes[SIGNATURE_SIZE];
} Signature;

extern double exact_similarity(Bytes a, Bytes b);
extern bool make_signature(WordHashes words, SimdLevel ceiling, Signature *signature);
extern double estimate_similarity(const Signature *a, const Signature *b);

#endif
