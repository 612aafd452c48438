/*
 * Sorting 64-bit numbers in memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "util/sort_hashes.h"

#define ST_SORT sort_numbers
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Sorts the items, keeps one of each value, and returns how many are left. */
size_t
sort_distinct(uint64 *items, size_t count)
{
	size_t distinct = 1;

	if (count < 2)
		return count;
	sort_numbers(items, count);
	for (size_t i = 1; i < count; i++)
		if (items[i] != items[distinct - 1])
			items[distinct++] = items[i];
	return distinct;
}
