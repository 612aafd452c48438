/*
 * NFKC and case folding, with ICU called only for the characters that would change.
 *
 * Text is a series of segments: a character at which normalisation may start afresh, and those
 * that attach to it. Most segments are normal as they stand and are copied in bulk.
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

/* Returns the offset of the first byte outside ASCII at or after offset, or size. */
static inline int32
skip_ascii(const char *text, int32 offset, int32 size)
{
	uint64 chunk[2];

	for (; offset + (int32) sizeof(chunk) <= size; offset += sizeof(chunk))
	{
		memcpy(chunk, text + offset, sizeof(chunk));
		if ((chunk[0] | chunk[1]) & UINT64CONST(0x8080808080808080))
			break;
	}
	while (offset < size && !IS_HIGHBIT_SET(text[offset]))
		offset++;
	return offset;
}

/*
 * Finds the next segment that ICU has to see, searching from *end, and sets *start and *end to
 * its bounds. This is Unicode's quick check: every character has the wanted flags, and the marks
 * are in order.
 */
static bool
next_changing_segment(const char *text, int32 size, CharClass wanted, int32 *start, int32 *end)
{
	int32 offset = *end;
	int32 segment = offset;
	int marks = 0;
	int previous_order = 0;
	bool changes = false;

	while (offset < size)
	{
		int32 next = offset;
		CharClass class;
		int order;

		if (!IS_HIGHBIT_SET(text[offset]))
		{
			if (changes)
				break;
			offset = skip_ascii(text, offset, size);
			segment = offset - 1;
			marks = previous_order = 0;
			continue;
		}

		class = char_class(char_next(text, &next, size));
		order = CHAR_COMBINING_CLASS(class);
		if (class & CHAR_BOUNDARY || marks == MAX_MARKS)
		{
			if (changes)
				break;
			segment = offset;
			marks = previous_order = 0;
		}
		marks += !(class & CHAR_BOUNDARY);
		changes |= (class & wanted) != wanted || (order != 0 && order < previous_order);
		previous_order = order;
		offset = next;
	}
	*start = segment;
	*end = offset;
	return changes;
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

/* Works on blocks of a fixed size, which compilers turn into vector instructions. */
static void
fold_ascii(uint8 *text, int32 size)
{
	for (uint8 *block = text; block < text + size; block += 64)
		for (int i = 0; i < 64; i++)
			block[i] |= (uint8) (block[i] - 'A') < 26 ? 0x20 : 0;
}

/* Puts the padded normal form of text in output, and returns its size. */
int32
normalize_text(const char *text, int32 size, bool fold, Scratch *output)
{
	CharClass wanted = fold ? CHAR_NORMAL | CHAR_FOLDED : CHAR_NORMAL;
	int32 copied = 0;
	int32 written = 0;
	int32 start;
	int32 end = 0;
	char *normal;

	while (next_changing_segment(text, size, wanted, &start, &end))
	{
		CHECK_FOR_INTERRUPTS();
		normal = scratch_reserve(output, written + (start - copied) + SEGMENT_BYTES);
		memcpy(normal + written, text + copied, start - copied);
		written += start - copied;
		written += normalize_segment(text + start, end - start, fold, normal + written);
		copied = end;
	}

	normal = scratch_reserve(output, written + (size - copied) + TEXT_PADDING);
	memcpy(normal + written, text + copied, size - copied);
	written += size - copied;
	memset(normal + written, 0, TEXT_PADDING);
	if (fold)
		fold_ascii((uint8 *) normal, written);
	return written;
}
