/*
 * The compact encoding of what the passes of an operation send to workers and shards.
 */
#include "postgres.h"

#include "util/count.h"
#include "util/wire.h"

void
wire_check(bool condition)
{
	if (unlikely(!condition))
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid internal value passed to a function of pg_curate"),
				errhint("Install the same version of pg_curate on every shard."));
}

/* Writes seven bits to a byte, the lowest first. */
void
put_number(StringInfo output, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		appendStringInfoCharMacro(output, (char) (number | 0x80));
	appendStringInfoCharMacro(output, (char) number);
}

/* Writes size bytes, the highest first, so that they sort as the number does. */
void
put_fixed(StringInfo output, uint64 number, int size)
{
	while (size-- > 0)
		appendStringInfoCharMacro(output, (char) (number >> 8 * size));
}

void
put_bytes(StringInfo output, Bytes bytes)
{
	put_number(output, bytes.size);
	if (bytes.size > 0)
		appendBinaryStringInfo(output, bytes.data, (int) bytes.size);
}

void
put_counts(StringInfo output, const int64 *counts, int32 ncounts)
{
	for (int32 i = 0; i < ncounts; i++)
		put_number(output, counts[i]);
}

const char *
take_raw(Bytes *input, size_t size)
{
	const char *data = input->data;

	wire_check(size <= input->size);
	input->data += size;
	input->size -= size;
	return data;
}

int64
take_number(Bytes *input, int64 limit)
{
	uint64 number = 0;
	uint8 byte = 0x80;

	for (int shift = 0; byte & 0x80; shift += 7)
	{
		wire_check(shift < 63);
		byte = *take_raw(input, 1);
		number |= (uint64) (byte & 0x7F) << shift;
	}
	wire_check((int64) number <= limit);
	return (int64) number;
}

uint64
take_fixed(Bytes *input, int size)
{
	const uint8 *data = (const uint8 *) take_raw(input, size);
	uint64 number = 0;

	for (int i = 0; i < size; i++)
		number = number << 8 | data[i];
	return number;
}

Bytes
take_bytes(Bytes *input)
{
	size_t size = take_number(input, PG_INT32_MAX);

	return (Bytes){take_raw(input, size), size};
}

/* Reads counts and adds them to sums. */
void
take_counts(Bytes *input, int64 *sums, int32 ncounts)
{
	for (int32 i = 0; i < ncounts; i++)
		sums[i] = add_counts(sums[i], take_number(input, MAX_COUNT));
}
