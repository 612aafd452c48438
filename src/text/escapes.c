/*
 * What a backslash stands for, in a JSON string or in LaTeX.
 *
 * Nothing says which of the two a text is, and it may be LaTeX inside JSON. So several backslashes
 * count as one, and "\times" is a command only because it is listed, while "\tides" is a tab and
 * a word.
 */
#include "postgres.h"

#include <unicode/utf16.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "text/escapes.h"
#include "text/markup.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define GREEK_ALPHA 0x3B1

/* The commands that print their own names. */
#define OPERATORS                                                                                  \
	"arccos arcsin arctan arg cos cosh cot csc deg det dim exp gcd inf ker lim ln log max min "    \
	"mod sec sin sinh sup tan tanh"

/* The other commands that start as "\n", "\r" and "\t" do. */
#define LOOKALIKES                                                                                 \
	"nabla ne neg neq newline ngeq nleq nmid noindent nonumber not notin rangle rbrace rceil "     \
	"rfloor right rightarrow rm rvert tbinom text textbf textit textnormal textrm textstyle "      \
	"texttt tfrac therefore tilde times to top triangle"

/* Returns the number of an escape such as "u00e9", or -1. */
static int32
code_unit(const char *text)
{
	int32 unit = 0;

	if (*text != 'u')
		return -1;
	for (int i = 1; i <= 4; i++)
	{
		int digit = (uint8) (text[i] - '0') < 10		   ? text[i] - '0'
					: (uint8) ((text[i] | 0x20) - 'a') < 6 ? (text[i] | 0x20) - 'a' + 10
														   : -1;

		if (digit < 0)
			return -1;
		unit = unit * 16 + digit;
	}
	return unit;
}

/* Takes what follows a backslash. Sets the character that stands for it, and returns its end. */
static char *
take_escape(char *name, pg_wchar *code)
{
	int32 unit = code_unit(name);
	size_t size;
	size_t variant;
	int greek;

	*code = ' ';
	if (unit >= 0)
	{
		char *end = name + strlen("u0000");
		char *next = end + strspn(end, "\\");

		if (U16_IS_LEAD(unit) && next > end && U16_IS_TRAIL(code_unit(next)))
		{
			*code = U16_GET_SUPPLEMENTARY(unit, code_unit(next));
			return next + strlen("u0000");
		}
		*code = unit == 0 || U16_IS_SURROGATE(unit) ? ' ' : unit;
		return end;
	}
	if (*name == '\'')
	{
		*code = '\'';
		return name + 1;
	}

	size = strspn(name, LETTERS);
	if (size == 0 || find_name(OPERATORS, name, size) >= 0)
		return name;
	variant = strncmp(name, "var", 3) == 0 ? 3 : 0;
	if (size > variant && (greek = find_name(GREEK_NAMES, name + variant, size - variant)) >= 0)
		*code = GREEK_ALPHA + greek;
	else if (strchr("nrt", *name) != NULL && find_name(LOOKALIKES, name, size) < 0)
	{
		*code = '\n';
		return name + 1;
	}
	return name + size;
}

/*
 * Rewrites a text that ends in a zero byte, and returns its new size. An escape becomes its
 * character, and a command what it prints if that is a word, and otherwise a space.
 */
size_t
decode_escapes(char *text, size_t size)
{
	char *end = text + size;
	char *read = memchr(text, '\\', size);
	char *write = read;

	if (read == NULL)
		return size;
	while (read < end)
	{
		pg_wchar code;
		size_t plain;

		CHECK_FOR_INTERRUPTS();
		read = take_escape(read + strspn(read, "\\"), &code);
		unicode_to_utf8(code, (uint8 *) write);
		write += pg_utf_mblen((const uint8 *) write);
		plain = strcspn(read, "\\");
		memmove(write, read, plain);
		write += plain;
		read += plain;
	}
	*write = '\0';
	return write - text;
}
