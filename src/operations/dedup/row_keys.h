/*
 * The keys of numbered rows, of any type and size, in bounded memory.
 */
#ifndef CURATE_DEDUP_ROW_KEYS_H
#define CURATE_DEDUP_ROW_KEYS_H

#include "util/paged_array.h"

typedef struct RowKeys
{
	int16 type_length;
	bool by_value;
	PagedArray *heads;
	PagedArray *tails;
	uint32 ntails;
} RowKeys;

extern RowKeys row_keys_begin(Oid type, int kilobytes);
extern void row_keys_add(RowKeys *keys, Datum key);
extern Datum row_keys_get(RowKeys *keys, uint32 row);
extern void row_keys_end(RowKeys *keys);

#endif
