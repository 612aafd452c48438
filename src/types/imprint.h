/*
 * The stored form of curate.imprint.
 */
#ifndef CURATE_IMPRINT_H
#define CURATE_IMPRINT_H

#include "types/unigram.h"

#define IMPRINT_FORMAT 1

/* The header is followed by the corpus's count of each target word, and then by the target. */
typedef struct Imprint
{
	int32 vl_len_;
	uint8 format;
	uint8 reserved[3];
	int64 total;
	int64 others; /* words of the corpus that the target lacks */
	int32 nwords;
	int32 missing; /* how many counts are zero */
	int64 counts[FLEXIBLE_ARRAY_MEMBER];
} Imprint;

#define GETARG_IMPRINT(n) imprint_open(PG_GETARG_VARLENA_P(n))

extern const Imprint *imprint_open(const void *value);
extern Imprint *imprint_make(const Unigram *target, Counts corpus);
extern Coverage imprint_coverage(const Imprint *imprint);
extern void check_same_target(const Unigram *a, const Unigram *b);

static inline const Unigram *
imprint_target(const Imprint *imprint)
{
	return (const Unigram *) (imprint->counts + imprint->nwords);
}

#endif
