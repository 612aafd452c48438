/*
 * NFKC and case folding, with ICU called only for the characters that would change.
 *
 * Text is a series of segments: a character at which normalisation may start afresh, and those
 * that attach to it. Only segments in which the scanner met a doubtful character are looked at.
 */
#include "postgres.h"

#include <unicode/ustring.h>

#include "miscadmin.h"
#include "text/char_class.h"
#include "text/normalize.h"

/*
 * ICU reorders marks in quadratic time and cannot be interrupted, so a segment ends after this
 * many. Unicode's stream-safe format has the same limit, which no language reaches.
 */
#define MAX_MARKS 30

/* NFKC makes at most 18 UTF-16 units of one character, and folding at most triples them. */
#define SEGMENT_UNITS ((MAX_MARKS + 1) * 18 * 3)
#define SEGMENT_BYTES (SEGMENT_UNITS * 3)

#define MEMO_BITS 10

/*
 * Moves *offset to the end of the segment that starts there, and returns whether it may change.
 * This is Unicode's quick check: every character is stable, and the marks are in order.
 */
static bool
skip_segment(const TextScan *scan, int32 *offset)
{
	CharClass stable = char_stable_flags(scan->fold);
	int32 start = *offset;
	int marks = 0;
	int previous_order = 0;
	bool may_change = false;

	for (int32 next = start; next < scan->size && marks < MAX_MARKS; *offset = next)
	{
		CharClass class = char_class(char_next(scan->text, &next, scan->size));
		int order = class & CHAR_COMBINING_MASK;

		if (class & CHAR_BOUNDARY && *offset > start)
			break;
		marks += !(class & CHAR_BOUNDARY);
		may_change |= (class & stable) != stable || (order != 0 && order < previous_order);
		previous_order = order;
	}
	return may_change;
}

/* Returns the start of the segment of a doubtful character, which is not before earliest. */
static int32
segment_start(const TextScan *scan, int32 doubt, int32 earliest)
{
	int32 next = doubt;

	/* Every character that attaches is doubtful, so the one before starts the segment. */
	if (doubt > earliest && !(char_class(char_next(scan->text, &next, scan->size)) & CHAR_BOUNDARY))
		U8_BACK_1((const uint8 *) scan->text, earliest, doubt);
	return doubt;
}

/* Writes one segment's normal form to output, and returns its size. */
static int32
normalize_segment(const char *segment, int32 size, bool fold, char *output)
{
	const UNormalizer2 *nfkc = icu_nfkc();
	UChar source[SEGMENT_UNITS];
	UChar normal[SEGMENT_UNITS];
	UErrorCode status = U_ZERO_ERROR;
	int32 length;

	u_strFromUTF8WithSub(source, SEGMENT_UNITS, &length, segment, size, ' ', NULL, &status);
	length = unorm2_normalize(nfkc, source, length, normal, SEGMENT_UNITS, &status);
	if (fold)
	{
		/* Folding can take a letter apart from its accent, so compose once more. */
		length = u_strFoldCase(source, SEGMENT_UNITS, normal, length, U_FOLD_CASE_DEFAULT, &status);
		length = unorm2_normalize(nfkc, source, length, normal, SEGMENT_UNITS, &status);
	}
	u_strToUTF8(output, SEGMENT_BYTES, &size, normal, length, &status);
	icu_check(status, "unorm2_normalize");
	return size;
}

/* The same, but remembers short segments: a few, such as the no-break space, make up nearly all. */
static int32
normalize_remembering(const char *segment, int32 size, bool fold, char *output)
{
	static struct
	{
		uint64 key;
		uint8 size;
		char normal[15];
	} memos[1 << MEMO_BITS], *memo;
	uint64 key = 2 | fold;

	if (size >= (int32) sizeof(key))
		return normalize_segment(segment, size, fold, output);
	for (int32 i = 0; i < size; i++)
		key = key << 8 | (uint8) segment[i];
	memo = &memos[key * UINT64CONST(0x9E3779B97F4A7C15) >> (64 - MEMO_BITS)];
	if (memo->key == key)
	{
		memcpy(output, memo->normal, sizeof(memo->normal));
		return memo->size;
	}

	size = normalize_segment(segment, size, fold, output);
	if (size <= (int32) sizeof(memo->normal))
	{
		memo->key = key;
		memo->size = size;
		memcpy(memo->normal, output, size);
	}
	return size;
}

/* If normalising changes a scanned text, puts the padded result in output and returns true. */
bool
normalize_text(const TextScan *scan, Scratch *output, int32 *size)
{
	const char *text = scan->text;
	int32 copied = 0;
	int32 end = 0;
	char *normal;

	*size = 0;
	for (int32 i = 0; i < scan->ndoubts; i++)
	{
		char segment[SEGMENT_BYTES];
		int32 segment_size;
		int32 start;

		CHECK_FOR_INTERRUPTS();
		if (scan->doubts[i] < end)
			continue;
		start = end = segment_start(scan, scan->doubts[i], end);
		if (!skip_segment(scan, &end))
			continue;
		segment_size = normalize_remembering(text + start, end - start, scan->fold, segment);
		if (segment_size == end - start && memcmp(segment, text + start, segment_size) == 0)
			continue;

		normal = scratch_reserve(output, *size + (start - copied) + segment_size);
		memcpy(normal + *size, text + copied, start - copied);
		memcpy(normal + *size + (start - copied), segment, segment_size);
		*size += (start - copied) + segment_size;
		copied = end;
	}
	if (copied == 0)
		return false;

	pad_text(output, *size, text + copied, scan->size - copied);
	*size += scan->size - copied;
	return true;
}

/* Lowers the ASCII of a padded text, in blocks that compilers turn into vector instructions. */
void
fold_ascii(char *text, int32 size)
{
	for (uint8 *block = (uint8 *) text; block < (uint8 *) text + size; block += 64)
		for (int i = 0; i < 64; i++)
			block[i] |= (uint8) (block[i] - 'A') < 26 ? 0x20 : 0;
}
