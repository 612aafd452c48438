/*
 * UTF-8 that was once read as Windows-1252 or Latin-1.
 *
 * A page may mix sound and garbled text, so each character is judged alone: a few characters are
 * taken for one if their bytes in Windows-1252 are its UTF-8.
 */
#include "postgres.h"

#include <unicode/ustring.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "text/char_class.h"
#include "text/mojibake.h"

/* Every character whose code could lead a sequence of UTF-8 starts with this byte. */
#define LATIN_LEAD 0xC3

/* Each misreading makes a text longer, and few texts have been through more. */
#define MAX_MISREADINGS 3

/* What may follow the last letter of a word in sound text, as in "café…»" or "groß“". */
static const UChar closing_marks[] = u"\u00A0«»‘’“”…–—™®";

/* Returns the byte of a character in Windows-1252 if that could continue UTF-8, and otherwise 0. */
static uint8
trail_byte(UChar32 code)
{
	/* From 0x80 on, with "€" for the bytes that stand for nothing. */
	static const UChar others[] = u"€€‚ƒ„…†‡ˆ‰Š‹Œ€Ž€€‘’“”•–—˜™š›œ€žŸ";
	const UChar *found;

	if (code < 0x100)
		return U8_IS_TRAIL(code) ? code : 0;
	found = u_strchr32(others, code);
	return found != NULL ? 0x80 + (found - others) : 0;
}

/* Reads a garbled character into bytes, and returns its end. Returns start if it is none. */
static int32
take_garbled(const char *text, int32 start, int32 size, bool in_word, uint8 *bytes)
{
	int32 end = start;
	UChar32 lead = char_next(text, &end, size);
	int length = pg_utf_mblen(memset(bytes, lead, 1));

	/* These three lead the commonest garbled characters, and end few words. */
	bool may_be_sound = in_word && lead != u'Â' && lead != u'Ã' && lead != u'â';

	for (int i = 1; i < length; i++)
	{
		UChar32 code = end < size ? char_next(text, &end, size) : 0;

		if ((bytes[i] = trail_byte(code)) == 0)
			return start;
		may_be_sound &= u_strchr32(closing_marks, code) != NULL;
	}
	return length > 1 && !may_be_sound && pg_utf8_islegal(bytes, length) ? end : start;
}

static int32
mend_once(char *text, int32 size)
{
	int32 copied = 0;
	int32 written = 0;

	for (const char *next = text; (next = memchr(next, LATIN_LEAD, text + size - next)) != NULL;)
	{
		int32 start = (int32) (next - text);
		bool in_word = start > copied && (uint8) ((next[-1] | 0x20) - 'a') < 26;
		uint8 bytes[MAX_MULTIBYTE_CHAR_LEN];
		int32 end = take_garbled(text, start, size, in_word, bytes);

		CHECK_FOR_INTERRUPTS();
		next = text + Max(end, start + 1);
		if (end == start)
			continue;
		memmove(text + written, text + copied, start - copied);
		written += start - copied;
		memcpy(text + written, bytes, pg_utf_mblen(bytes));
		written += pg_utf_mblen(bytes);
		copied = end;
	}
	if (copied > 0)
		memmove(text + written, text + copied, size - copied);
	return written + size - copied;
}

/* Rewrites a text, and returns its new size. */
size_t
mend_mojibake(char *text, size_t size)
{
	for (size_t before = size + 1, i = 0; size < before && i < MAX_MISREADINGS; i++)
	{
		before = size;
		size = mend_once(text, (int32) size);
	}
	return size;
}
