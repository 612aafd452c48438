/*
 * JSON without its escapes, and the way back. The server's own parser gives no offsets within a
 * string. The source has passed that parser, so little is checked here but bounds.
 */
#include "postgres.h"

#include <ctype.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "miscadmin.h"
#include "operations/redact/context.h"
#include "operations/redact/json.h"

/* Returns the code unit of a \u escape with so many backslashes at an offset, or -1. */
static int32
code_unit_at(Bytes source, size_t at, int backslashes)
{
	size_t digits = at + backslashes + 1;
	int32 unit = 0;

	if (digits + 4 > source.size || source.data[at] != '\\' || source.data[digits - 2] != '\\' ||
		source.data[digits - 1] != 'u')
		return -1;
	for (size_t i = digits; i < digits + 4; i++)
	{
		if (!isxdigit((uint8) source.data[i]))
			return -1;
		unit = 16 * unit + ((source.data[i] + (is_digit(source.data[i]) ? 0 : 9)) & 15);
	}
	return unit;
}

/* Steps over one byte or escape of a string, and returns how many bytes it wrote for that. */
static inline int
unescape(Bytes source, int32 *at, char *plain)
{
	const char *letters = "bfnrt";
	const char *letter;
	int backslashes;
	int32 code;
	int size = 0;

	if (source.data[*at] != '\\' || (size_t) *at + 1 == source.size)
	{
		*plain = source.data[(*at)++];
		return 1;
	}
	/* A string may be JSON itself, as a tool's arguments are, with all beyond ASCII escaped. */
	backslashes = source.data[*at - 1] != '\\' && code_unit_at(source, *at, 2) >= 0x80 ? 2 : 1;
	if ((code = code_unit_at(source, *at, backslashes)) < 0)
	{
		letter = strchr(letters, source.data[*at + 1]);
		*plain = (char) (letter ? "\b\f\n\r\t"[letter - letters] : source.data[*at + 1]);
		*at += 2;
		return 1;
	}
	*at += backslashes + 5;
	if (U16_IS_LEAD(code) && U16_IS_TRAIL(code_unit_at(source, *at, backslashes)))
	{
		code = U16_GET_SUPPLEMENTARY(code, code_unit_at(source, *at, backslashes));
		*at += backslashes + 5;
	}
	/* The type json admits a zero and half a pair, which no text can hold. */
	if (code == 0 || U_IS_SURROGATE(code))
		code = ' ';
	U8_APPEND_UNSAFE(plain, size, code);
	return size;
}

static int32
read_string(PlainJson *json, int32 at, JsonScalar *scalar)
{
	const char *source = json->source.data;
	int32 size = (int32) json->source.size;

	json->plain[json->size++] = source[at++];
	*scalar = (JsonScalar){JSON_ROLE_STRING, json->size, 0, at};
	while (at < size && source[at] != '"')
		json->size += unescape(json->source, &at, json->plain + json->size);
	scalar->end = json->size;
	if (at < size)
		json->plain[json->size++] = source[at++];
	return at;
}

static int32
read_number(PlainJson *json, int32 at, JsonScalar *scalar)
{
	const char *source = json->source.data;

	*scalar = (JsonScalar){JSON_ROLE_NUMBER, json->size, 0, at};
	while ((size_t) at < json->source.size &&
		   (is_digit(source[at]) || is_one_of(source[at], "+-.eE")))
		json->plain[json->size++] = source[at++];
	scalar->end = json->size;
	return at;
}

void
read_plain_json(Bytes source, PlainJson *json)
{
	int32 capacity = 16;

	*json = (PlainJson){source, palloc(source.size), 0, palloc(capacity * sizeof(JsonScalar)), 0};
	for (int32 at = 0; (size_t) at < source.size;)
	{
		char byte = source.data[at];

		CHECK_FOR_INTERRUPTS();
		if (json->nscalars == capacity)
			json->scalars = repalloc_huge(json->scalars, (capacity *= 2) * sizeof(JsonScalar));
		if (byte == '"')
			at = read_string(json, at, &json->scalars[json->nscalars++]);
		else if (byte == '-' || is_digit(byte))
			at = read_number(json, at, &json->scalars[json->nscalars++]);
		else
		{
			if (byte == ':' && json->nscalars > 0)
				json->scalars[json->nscalars - 1].role = JSON_ROLE_KEY;
			json->plain[json->size++] = source.data[at++];
		}
	}
}

static JsonRole
role_of(const Search *search, const JsonScalar *scalar, PrivateSpan span)
{
	int32 colon = span.start - 1 - (byte_at(search, span.start - 1) == ' ');

	if (scalar->role == JSON_ROLE_STRING && has_at(search, scalar->start, "{") &&
		has_at(search, colon - 1, "\":") && is_one_of(byte_at(search, span.end), ",}\n"))
		return JSON_ROLE_INNER_NUMBER;
	return scalar->role;
}

/*
 * Makes the merged spans of a search of the plain form count in the source, and returns the role
 * of what each lies in. A span is cut to the strings that it touches, and takes a number whole.
 */
JsonRole *
move_spans_to_source(const PlainJson *json, Search *search)
{
	Search moved = {json->source.data, (int32) json->source.size, search->kinds};
	JsonRole *roles = palloc(((size_t) search->nspans + json->nscalars) * sizeof(JsonRole));
	int32 next = 0;

	for (int32 i = 0; i < json->nscalars && next < search->nspans; i++)
	{
		const JsonScalar *scalar = &json->scalars[i];
		int32 plain_at = scalar->start;
		int32 source_at = scalar->source_start;

		CHECK_FOR_INTERRUPTS();
		for (; next < search->nspans && search->spans[next].start < scalar->end; next++)
		{
			PrivateSpan span = search->spans[next];
			bool is_whole = scalar->role == JSON_ROLE_NUMBER && span.end > scalar->start;
			char ignored[U8_MAX_LENGTH];
			int32 start;

			while (!is_whole && plain_at < span.start)
				plain_at += unescape(json->source, &source_at, ignored);
			start = source_at;
			while (plain_at < (is_whole ? scalar->end : Min(span.end, scalar->end)))
				plain_at += unescape(json->source, &source_at, ignored);
			if (source_at > start)
			{
				roles[moved.nspans] = role_of(search, scalar, span);
				search_add(&moved, start, source_at, span.kind);
			}
			if (span.end > scalar->end)
				break;
		}
	}
	*search = moved;
	return roles;
}
