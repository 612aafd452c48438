/*
 * For each row and band, the first row that has the same key there: the leader of its bucket.
 */
#ifndef CURATE_DEDUP_BUCKETS_H
#define CURATE_DEDUP_BUCKETS_H

#define NO_ROW PG_UINT32_MAX

/* In place of a key, for a row that is in no bucket of a band. */
#define NO_KEY 0

typedef struct Buckets Buckets;

extern Buckets *buckets_begin(int nbands, int kilobytes);
extern void buckets_add(Buckets *buckets, const uint32 *keys);
extern void buckets_find_leaders(Buckets *buckets);
extern bool buckets_leaders_of(Buckets *buckets, uint32 row, uint32 *leaders);
extern void buckets_end(Buckets *buckets);

#endif
