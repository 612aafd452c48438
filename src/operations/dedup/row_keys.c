/*
 * The keys of numbered rows, of any type and size, in bounded memory.
 *
 * Each row has a head, which holds a key that is passed by value. Any other key lies in tails.
 */
#include "postgres.h"

#include "fmgr.h"
#include "operations/dedup/row_keys.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#define TAIL_SIZE 32

typedef union Head
{
	Datum value;
	struct
	{
		uint32 first_tail;
		uint32 size;
	};
} Head;

RowKeys
row_keys_begin(Oid type, int kilobytes)
{
	RowKeys keys = {.heads = paged_array_create(sizeof(Head), kilobytes / 2),
					.tails = paged_array_create(TAIL_SIZE, kilobytes / 2)};

	get_typlenbyval(type, &keys.type_length, &keys.by_value);
	return keys;
}

void
row_keys_add(RowKeys *keys, Datum key)
{
	Head head = {.value = key};

	if (!keys->by_value)
	{
		const char *bytes = keys->type_length == -1 ? (const char *) PG_DETOAST_DATUM_PACKED(key)
													: DatumGetPointer(key);

		head.first_tail = keys->ntails;
		head.size = datumGetSize(PointerGetDatum(bytes), false, keys->type_length);
		for (uint32 done = 0; done < head.size; done += TAIL_SIZE)
		{
			if (keys->ntails++ == PG_UINT32_MAX)
				ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("cannot find near-duplicates among more than 128 GB of keys"),
						errhint("Use a shorter key, or split the corpus."));
			memcpy(paged_array_append(keys->tails), bytes + done, Min(head.size - done, TAIL_SIZE));
		}
	}
	*(Head *) paged_array_append(keys->heads) = head;
}

/* Returns a copy, in the current memory context. */
Datum
row_keys_get(RowKeys *keys, uint32 row)
{
	Head head = *(const Head *) paged_array_read(keys->heads, row);
	char *bytes;

	if (keys->by_value)
		return head.value;
	bytes = palloc(head.size);
	for (uint32 done = 0; done < head.size; done += TAIL_SIZE)
		memcpy(bytes + done, paged_array_read(keys->tails, head.first_tail + done / TAIL_SIZE),
			   Min(head.size - done, TAIL_SIZE));
	return PointerGetDatum(bytes);
}

void
row_keys_end(RowKeys *keys)
{
	paged_array_end(keys->heads);
	paged_array_end(keys->tails);
}
