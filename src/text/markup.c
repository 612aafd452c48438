/*
 * HTML's tags and character references, wherever they stand in a text.
 *
 * The text is seldom a web page, and may be mathematics or code. So unlike a
 * parser of HTML, this leaves alone all that is not plainly a tag, such as "a<b
 * and c>d".
 */
#include "postgres.h"

#include <ctype.h>

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "text/markup.h"

#define SPACES " \t\r\n"

typedef struct NameRange
{
	pg_wchar first;
	const char *names; /* of that character and the next ones */
} NameRange;

/* The named characters that can be part of a word. */
static const NameRange name_ranges[] = {
	{0x27, "apos"},
	{0xAD, "shy"},
	{0xC0, "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute "
		   "Ecirc Euml Igrave "
		   "Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times "
		   "Oslash Ugrave "
		   "Uacute Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde "
		   "auml aring aelig "
		   "ccedil egrave eacute ecirc euml igrave iacute icirc iuml eth "
		   "ntilde ograve oacute "
		   "ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute "
		   "thorn yuml"},
	{0x3B1, GREEK_NAMES},
	{0x2018, "lsquo rsquo"},
};

/* Returns the place of a name in a list with spaces between, or -1. */
int
find_name(const char *list, const char *name, size_t size)
{
	for (int place = 0; *list != '\0'; place++)
	{
		size_t length = 0;
		bool is_equal = true;

		for (; list[length] > ' '; length++)
			is_equal = is_equal && length < size && list[length] == name[length];
		if (is_equal && length == size)
			return place;
		list += length + (list[length] == ' ');
	}
	return -1;
}

static const char *
skip_name(const char *text)
{
	if (!IS_HIGHBIT_SET(*text) && isalpha((uint8) *text))
		while (!IS_HIGHBIT_SET(*text) && (isalnum((uint8) *text) || *text == '-'))
			text++;
	return text;
}

/* Appends what a reference stands for, and returns its end. Returns NULL if it
 * is none. */
static const char *
take_reference(const char *text, StringInfo output)
{
	const char *name = text + 1;
	const char *end = skip_name(name);
	unsigned long code = ' ';
	uint8 bytes[MAX_MULTIBYTE_CHAR_LEN];

	if (*name == '#')
	{
		bool is_hex = name[1] == 'x' || name[1] == 'X';

		name += 1 + is_hex;
		end = name + strspn(name, is_hex ? "0123456789abcdefABCDEF" : "0123456789");
		if (end == name || *end != ';')
			return NULL;
		code = strtoul(name, NULL, is_hex ? 16 : 10);
		if (code == 0 || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
			return NULL;
	}
	else if (end - name < 2 || *end != ';')
		return NULL;
	else
		for (size_t i = 0; i < lengthof(name_ranges); i++)
		{
			int place = find_name(name_ranges[i].names, name, end - name);

			if (place >= 0)
				code = name_ranges[i].first + place;
		}
	unicode_to_utf8((pg_wchar) code, bytes);
	appendBinaryStringInfo(output, (const char *) bytes, pg_utf_mblen(bytes));
	return end + 1;
}

/*
 * Appends what stands for a tag, and returns its end. Returns NULL if it is
 * none. No tag holds a second '<', so nothing is read more than twice.
 */
static const char *
take_tag(const char *text, StringInfo output)
{
	const char *name = text + 1 + (text[1] == '/');
	const char *name_end = skip_name(name);
	const char *end = name_end;
	bool has_attribute = false;
	bool has_value = false;

	if (name_end == name)
		return NULL;
	for (;;)
	{
		const char *attribute = end + strspn(end, SPACES);
		const char *value;
		bool is_quoted;

		CHECK_FOR_INTERRUPTS();
		end = skip_name(attribute);
		if (end == attribute)
			break;
		has_attribute = true;
		if (*end != '=')
			continue;
		is_quoted = end[1] == '"' || end[1] == '\'';
		value = end + 1 + is_quoted;
		end = value + strcspn(value, !is_quoted ? SPACES "<>" : end[1] == '"' ? "\"<" : "'<");
		if (is_quoted && *end++ != value[-1])
			return NULL;
		has_value |= is_quoted;

		/* A value of several words, such as a page's description, may itself quote
		 * a text. */
		if (memchr(value, ' ', end - value) != NULL &&
			find_name("class style", attribute, value - 2 - attribute) < 0)
			appendBinaryStringInfo(output, value - 2, (int) (end - value + 1));
	}
	end += *end == '/';
	if (*end != '>' || (has_attribute && !has_value))
		return NULL;

	/* These may stand inside a word. */
	if (find_name("b em i strong sub u wbr", name, name_end - name) < 0)
		appendStringInfoChar(output, ' ');
	return end + 1;
}

/*
 * Rewrites a text that ends in a zero byte, without its tags and with characters for its
 * references. Returns its new size.
 */
size_t
strip_markup(char *text, size_t size)
{
	StringInfoData replacement;
	const char *read = text;
	char *write = text;

	if (memchr(text, '<', size) == NULL && memchr(text, '&', size) == NULL)
		return size;
	initStringInfo(&replacement);
	for (;;)
	{
		size_t plain = strcspn(read, "<&");
		const char *end;

		CHECK_FOR_INTERRUPTS();
		if (write < read)
			memmove(write, read, plain);
		write += plain;
		read += plain;
		if (*read == '\0')
			return write - text;
		resetStringInfo(&replacement);
		end = *read == '<' ? take_tag(read, &replacement) : take_reference(read, &replacement);
		if (end == NULL)
			*write++ = *read++;
		else
		{
			memcpy(write, replacement.data, replacement.len);
			write += replacement.len;
			read = end;
		}
	}
}
