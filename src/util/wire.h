/*
 * The compact encoding of what operations send to workers and shards, and of the states they store.
 *
 * Stored states depend on every byte of it. Any caller can hand these bytes to an SQL function, so
 * every read is checked.
 */
#ifndef CURATE_WIRE_H
#define CURATE_WIRE_H

#include "lib/stringinfo.h"

/* Bytes that someone else owns. As a reader, the bytes that are left. */
typedef struct Bytes
{
	const char *data;
	size_t size;
} Bytes;

extern void wire_check(bool condition);

extern void put_number(StringInfo output, uint64 number);
extern void put_fixed(StringInfo output, uint64 number, int size);
extern void put_bytes(StringInfo output, Bytes bytes);
extern void put_counts(StringInfo output, const int64 *counts, int32 ncounts);

extern const char *take_raw(Bytes *input, size_t size);
extern int64 take_number(Bytes *input, int64 limit);
extern uint64 take_fixed(Bytes *input, int size);
extern Bytes take_bytes(Bytes *input);
extern void take_counts(Bytes *input, int64 *sums, int32 ncounts);

#endif
