/*
 * The marks that a copy of a text may gain or lose while it still reads the same.
 */
#include "postgres.h"

#include <ctype.h>
#include <unicode/uchar.h>

#include "miscadmin.h"
#include "text/char_class.h"
#include "text/markup.h"
#include "text/typography.h"

/* The first bytes of all the characters that may change. */
#define SUSPECTS "',_\xC2\xCA\xCD\xD8\xE1\xE2\xE3\xEF\xF0\xF3"

static bool
is_apostrophe(UChar32 code)
{
	return code == '\'' || code == 0x00B4 || code == 0x02BC || code == 0x2018 || code == 0x2019 ||
		   code == 0xFF07;
}

static bool
is_invisible(UChar32 code)
{
	return code >= 0x80 && u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT);
}

/*
 * Returns a copy of a text without markup, invisible characters, apostrophes and the commas that
 * group digits, and with spaces for underscores. Sets *size to that of the copy.
 */
char *
strip_typography(const char *original, size_t *size)
{
	const char *text = strip_markup(original, size);
	char *copy = palloc(*size + 1);
	int32 end = (int32) *size;
	int32 read = 0;
	int32 written = 0;

	memcpy(copy, text, end);
	copy[end] = '\0';
	for (;;)
	{
		int32 plain = (int32) strcspn(copy + read, SUSPECTS);
		int32 start = read + plain;
		UChar32 code;

		CHECK_FOR_INTERRUPTS();
		if (written < read)
			memcpy(copy + written, text + read, plain);
		written += plain;
		read = start;
		if (read == end)
			break;

		code = char_next(text, &read, end);
		if (code == '_' || code == 0xFF3F)
			copy[written++] = ' ';
		else if (code == ',' ? written == 0 || !isdigit((uint8) copy[written - 1]) ||
								   strspn(copy + read, "0123456789") < 3
							 : !is_apostrophe(code) && !is_invisible(code))
			while (start < read)
				copy[written++] = text[start++];
	}
	*size = written;
	return copy;
}
