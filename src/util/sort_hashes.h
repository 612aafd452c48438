/*
 * Sorting 64-bit numbers in memory.
 */
#ifndef CURATE_SORT_HASHES_H
#define CURATE_SORT_HASHES_H

extern size_t sort_distinct(uint64 *items, size_t count);

#endif
