/*
 * How much a text repeats itself.
 *
 * An n-gram can occur twice only if both (n - 1)-grams in it do. So each length looks only at what
 * the one before has left, and in ordinary prose the nine lengths cost little more than the first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "text/repeats.h"
#include "text/scratch.h"

/* One place in the text. */
typedef struct Occurrence
{
	uint64 hash;
	int32 position;
	int32 copies; /* how many have this hash, if it is the first of them, and otherwise 0 */
} Occurrence;

static Scratch occurrence_space;
static Scratch slot_space;

static Occurrence *
list_occurrences(const Piece *pieces, int32 count)
{
	Occurrence *list;

	scratch_trim(&occurrence_space);
	scratch_trim(&slot_space);
	list = scratch_reserve(&occurrence_space, ((size_t) count + 1) * sizeof(Occurrence));
	for (int32 i = 0; i < count; i++)
		list[i] = (Occurrence){.hash = pieces[i].hash, .position = i};
	return list;
}

/* Sets the copies of each occurrence. The table is sparse, so that a new hash seldom collides. */
static void
count_copies(Occurrence *list, int32 count)
{
	uint32 bits = pg_ceil_log2_32(count + 1) + (count < 32768 ? 3 : 1);
	size_t size = sizeof(int32) << bits;
	int32 *slots = memset(scratch_reserve(&slot_space, size), -1, size);
	uint32 mask = (1U << bits) - 1;

	for (int32 i = 0; i < count; i++)
	{
		uint32 slot = (uint32) (list[i].hash >> (64 - bits));

		CHECK_FOR_INTERRUPTS();
		while (slots[slot] >= 0 && list[slots[slot]].hash != list[i].hash)
			slot = (slot + 1) & mask;
		slots[slot] = slots[slot] >= 0 ? slots[slot] : i;
		list[i].copies = 0;
		list[slots[slot]].copies++;
	}
}

Repeats
count_repeats(const Piece *pieces, int32 count)
{
	Occurrence *list = list_occurrences(pieces, count);
	Repeats repeats = {0};

	count_copies(list, count);
	for (int32 i = 0; i < count; i++)
	{
		if (list[i].copies == 0)
		{
			repeats.count++;
			repeats.chars += pieces[i + 1].chars_before - pieces[i].chars_before;
		}
	}
	return repeats;
}

/* Makes the n-grams that may repeat from the (n - 1)-grams that do, and returns their number. */
static int32
lengthen(Occurrence *list, int32 count, const Piece *words, int n)
{
	int32 kept = 0;

	for (int32 i = 0; i + 1 < count; i++)
	{
		int32 position = list[i].position;
		bool overlap = list[i + 1].position == position + 1;

		list[kept].hash = hash_extend(list[i].hash, words[position + n - 1].hash);
		list[kept].position = position;
		kept += overlap;
	}
	return kept;
}

static int32
drop_singles(Occurrence *list, int32 count)
{
	int32 kept = 0;

	for (int32 i = 0; i < count; i++)
	{
		list[kept] = list[i];
		kept += list[i].copies != 1;
	}
	return kept;
}

NgramRepeats
count_ngram_repeats(const Piece *words, int32 count)
{
	Occurrence *list = list_occurrences(words, count);
	NgramRepeats repeats = {0};

	for (int n = 2; n <= LONGEST_NGRAM && count > 1; n++)
	{
		int64 best = 0;
		int32 covered = 0;

		count = lengthen(list, count, words, n);
		count_copies(list, count);
		count = drop_singles(list, count);
		for (int32 i = 0; i < count; i++)
		{
			int32 start = words[list[i].position].chars_before;
			int32 end = words[list[i].position + n].chars_before;

			/* Of those that are equally frequent, the longest counts. */
			best = Max(best, (int64) list[i].copies << 32 | (end - start));
			if (list[i].copies == 0)
			{
				repeats.repeated[n] += end - Max(start, covered);
				covered = end;
			}
		}
		repeats.top[n] = (best >> 32) * (best & PG_INT32_MAX);
	}
	return repeats;
}
