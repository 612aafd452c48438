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

#define SPREAD UINT64CONST(0xBF58476D1CE4E5B9)

/* Places in the text, in order. */
typedef struct Occurrences
{
	int32 count;
	uint64 *hashes;
	int32 *positions;
	int32 *copies; /* how many have this hash, if it is the first of them, and otherwise 0 */
	int32 *waiting;
	int32 *slots;
} Occurrences;

static Scratch space;

/* The table is sparse while it is small, so that few hashes have to wait. */
static inline int
slot_bits(int32 count)
{
	return (int) pg_ceil_log2_32(count + 1) + (count < 32768 ? 2 : 0);
}

static Occurrences
make_room(int32 count)
{
	size_t nslots = (size_t) 1 << Max(slot_bits(count), slot_bits(Min(count, 32767)));
	Occurrences list = {.count = count};

	scratch_trim(&space);
	list.hashes = scratch_reserve(&space, count * (sizeof(uint64) + 3 * sizeof(int32)) +
											  nslots * sizeof(int32));
	if (list.hashes == NULL)
		pg_unreachable();
	list.positions = (int32 *) (list.hashes + count);
	list.copies = list.positions + count;
	list.waiting = list.copies + count;
	list.slots = list.waiting + count;
	return list;
}

/*
 * Sets the copies of each occurrence, with no branch to mispredict. They are written to a table
 * from last to first, so that each slot ends with the first. Those that find another hash there
 * wait for the next round, which spreads them anew.
 */
static void
count_copies(Occurrences list)
{
	uint64 spread = SPREAD;

	for (int32 i = 0; i < list.count; i++)
	{
		list.waiting[i] = i;
		list.copies[i] = 0;
	}
	for (int32 count = list.count; count > 0; spread = hash_extend(spread, spread) | 1)
	{
		int shift = 64 - slot_bits(count);
		int32 left = 0;

		CHECK_FOR_INTERRUPTS();
		for (int32 i = count - 1; i >= 0; i--)
			list.slots[list.hashes[list.waiting[i]] * spread >> shift] = list.waiting[i];
		for (int32 i = 0; i < count; i++)
		{
			int32 own = list.waiting[i];
			int32 first = list.slots[list.hashes[own] * spread >> shift];
			bool is_equal = list.hashes[first] == list.hashes[own];

			list.copies[first] += is_equal;
			list.waiting[left] = own;
			left += !is_equal;
		}
		count = left;
	}
}

Repeats
count_repeats(const Piece *pieces, int32 count)
{
	Occurrences list;
	Repeats repeats = {0};

	if (count < 2)
		return repeats;
	list = make_room(count);
	for (int32 i = 0; i < count; i++)
		list.hashes[i] = pieces[i].hash;
	count_copies(list);
	for (int32 i = 0; i < count; i++)
	{
		if (list.copies[i] == 0)
		{
			repeats.count++;
			repeats.chars += pieces[i + 1].chars_before - pieces[i].chars_before;
		}
	}
	return repeats;
}

/* Makes the n-grams that may repeat from the (n - 1)-grams that do, and returns their number. */
static int32
lengthen(Occurrences list, const Piece *words, int n)
{
	int32 kept = 0;

	for (int32 i = 0; i + 1 < list.count; i++)
	{
		int32 position = list.positions[i];
		bool overlap = list.positions[i + 1] == position + 1;

		list.hashes[kept] = hash_extend(list.hashes[i], words[position + n - 1].hash);
		list.positions[kept] = position;
		kept += overlap;
	}
	return kept;
}

static int32
drop_singles(Occurrences list)
{
	int32 kept = 0;

	for (int32 i = 0; i < list.count; i++)
	{
		int32 copies = list.copies[i];

		list.hashes[kept] = list.hashes[i];
		list.positions[kept] = list.positions[i];
		list.copies[kept] = copies;
		kept += copies != 1;
	}
	return kept;
}

NgramRepeats
count_ngram_repeats(const Piece *words, int32 count)
{
	Occurrences list = make_room(Max(count - 1, 0));
	NgramRepeats repeats = {0};

	for (int32 i = 0; i < list.count; i++)
	{
		list.hashes[i] = hash_extend(words[i].hash, words[i + 1].hash);
		list.positions[i] = i;
	}
	for (int n = 2; n <= LONGEST_NGRAM && list.count > 1; n++)
	{
		int64 best = 0;
		int32 covered = 0;
		int32 repeated = 0;

		if (n > 2)
			list.count = lengthen(list, words, n);
		count_copies(list);
		list.count = drop_singles(list);
		for (int32 i = 0; i < list.count; i++)
		{
			int32 start = words[list.positions[i]].chars_before;
			int32 end = words[list.positions[i] + n].chars_before;
			int32 is_later = -(list.copies[i] == 0);

			/* Of those that are equally frequent, the longest counts. */
			best = Max(best, (int64) list.copies[i] << 32 | (end - start));
			repeated += (end - Max(start, covered)) & is_later;
			covered = Max(covered, end & is_later);
		}
		repeats.repeated[n] = repeated;
		repeats.top[n] = (best >> 32) * (best & PG_INT32_MAX);
	}
	return repeats;
}

/*
 * One pass that takes 2-grams for equal if they share a slot. Each slot sums the characters of the
 * 4-grams that start with its 2-grams, and a 5-gram can be a repeat only if its four 2-grams are.
 */
NgramBounds
bound_ngram_repeats(const Piece *words, int32 count)
{
	int bits = (int) pg_ceil_log2_32(count + 1) + (count < 32768 ? 2 : 1);
	uint32 *sums;
	uint32 top = 0;
	uint32 seen = 0; /* a bit for each of the latest 2-grams */
	int32 covered = 0;
	int32 repeated = 0;

	scratch_trim(&space);
	sums = memset(scratch_reserve(&space, sizeof(uint32) << bits), 0, sizeof(uint32) << bits);
	for (const Piece *word = words; word + 1 < words + count; word++)
	{
		uint32 *sum = &sums[(word[0].hash * SPREAD + word[1].hash) >> (64 - bits)];
		uint32 before = *sum;

		*sum += Min(word + 4, words + count)->chars_before - word->chars_before;
		top = Max(top, *sum & -(uint32) (before != 0));
		seen = 2 * seen + (before != 0);
		if (unlikely((seen & 0xF) == 0xF))
		{
			repeated += word[2].chars_before - Max(word[-3].chars_before, covered);
			covered = word[2].chars_before;
		}
	}
	return (NgramBounds){top, repeated};
}
