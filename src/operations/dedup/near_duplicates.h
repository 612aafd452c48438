/*
 * Deciding which rows are near-duplicates, from their sketches alone.
 *
 * Rows are added in order of preference. A row is a duplicate if it is similar to an earlier row
 * that is kept, so similarity never passes along a chain of rows that are not.
 */
#ifndef CURATE_DEDUP_NEAR_DUPLICATES_H
#define CURATE_DEDUP_NEAR_DUPLICATES_H

#include "operations/dedup/ends.h"
#include "operations/dedup/minhash.h"
#include "text/hash.h"
#include "util/hash_filter.h"

/* What is compared of a text. One that is too short for a signature has only its hash. */
typedef struct Sketch
{
	Hash128 hash;
	const Signature *signature;
	Ends ends;
	int64 group; /* the hash of its value */
} Sketch;

/* Two rows are compared if their hashes are equal, or any band of their signatures is. */
typedef struct Bands
{
	int count; /* band 0 is the hash */
	int width;
} Bands;

typedef struct NearDuplicates NearDuplicates;

/* What became of a row. Rows are counted from 0. */
typedef struct Judgement
{
	uint32 row;
	Sketch sketch;
	bool is_duplicate;
	uint32 original; /* the kept row that it is most similar to */
	double similarity;
	bool shares_only_opening;
} Judgement;

typedef void (*JudgementCallback)(void *state, const Judgement *judgement);

extern Bands choose_bands(double similarity);
extern void filter_add_sketch(HashFilter filter, Bands bands, Sketch sketch);
extern bool filter_may_have_band(HashFilter filter, Bands bands, Sketch sketch);

extern NearDuplicates *near_duplicates_begin(double similarity);
extern void near_duplicates_add(NearDuplicates *search, Sketch sketch, bool settled);
extern void near_duplicates_finish(NearDuplicates *search, JudgementCallback report, void *state);

#endif
