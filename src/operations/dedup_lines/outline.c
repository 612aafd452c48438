/*
 * Writing and reading outlines. An outline is the text's hash, and then its rows.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "miscadmin.h"
#include "operations/dedup_lines/outline.h"
#include "port/pg_bswap.h"
#include "text/block_steps.h"
#include "text/char_class.h"
#include "text/scratch.h"

/* How many bytes an entry of a menu may take, and a name before a colon. */
#define LONGEST_LINK 40
#define LONGEST_NAME 24

/* A sentence of more bytes is long, whatever its words. */
#define LONGEST_FAREWELL 60

/* A row's first WIDEST_WRAP bytes, in figures. */
typedef struct Wording
{
	int words; /* that start with a letter. Two characters of a script without spaces make one. */
	int capitalized;
	int separators;
	bool ends_small; /* does the last word start with a small letter? */
	bool has_digit;
	bool punctuated;
	bool named;
} Wording;

static bool
has_word(Stretch line)
{
	int letters = 0;

	for (int32 offset = 0; offset < stretch_size(line) && letters < 2;)
	{
		UChar32 code = char_next(line.start, &offset, stretch_size(line));

		letters += code < 0x80 ? is_letter((char) code) : u_isalpha(code);
	}
	return letters == 2;
}

static Wording
read_wording(Stretch line)
{
	int32 size = Min(stretch_size(line), WIDEST_WRAP);
	Wording wording = {0};
	int unspaced = 0;
	UChar32 before = ' ';

	for (int32 offset = 0; offset < size;)
	{
		UChar32 code = char_next(line.start, &offset, stretch_size(line));

		if (code < 0x80 ? is_letter((char) code) : (char_class(code) & CHAR_WORD) != 0)
		{
			if (code >= 0x80 && char_class(code) & CHAR_DICTIONARY)
				unspaced++;
			else if (before == ' ')
			{
				wording.words++;
				wording.ends_small = code < 0x80 ? is_lower((char) code) : u_islower(code);
				wording.capitalized += is_upper((char) Min(code, 0x7F)) && offset < size &&
									   is_lower(line.start[offset]);
			}
			while (offset < size && is_letter(line.start[offset]))
				offset++;
		}
		else if (code == '|' || code == '[' || code == 0x00B7 || code == 0x2022 || code == 0x00BB ||
				 code == 0x203A || code == 0xFF5C ||
				 (before == ' ' && (code == '/' || code == '>' || code == '-' || code == 0x2013)))
		{
			wording.separators += wording.words + unspaced > 0;
			code = ' ';
		}
		else if (code == ':' || code == 0xFF1A)
			wording.named |= offset <= LONGEST_NAME && wording.words <= 2 && !wording.has_digit &&
							 !starts_with((Stretch){line.start + offset, line.end}, "//");
		else
		{
			wording.has_digit |= code >= '0' && code <= '9';
			wording.punctuated |= code == ',' || code == '.' || code == '(';
			code = code == 0x00A0 || code == '\t' ? ' ' : code;
		}
		before = code;
	}
	wording.words += unspaced / 2;
	return wording;
}

static bool
claims_copyright(Stretch line)
{
	static const char *const marks[] = {"Copyright 19", "Copyright 20", "Copyright (", "(c) 19",
										"(c) 20",		"(C) 19",		"(C) 20",	   NULL};

	line.end = line.start + Min(stretch_size(line), WIDEST_WRAP);
	return find_mark(line, "\u00A9") != NULL || starts_with_any(line, marks);
}

/* Is this "Page 2" or "Page 2 of 9"? */
static bool
is_page_number(Stretch line)
{
	return starts_with(line, "Page ") && stretch_size(line) <= LONGEST_NAME &&
		   is_digit(line.end[-1]) && is_digit(line.start[strlen("Page ")]);
}

/* Is this row worded as a menu in one line: short cells, or nothing but capitalised words? */
static bool
is_menu(const Wording *wording)
{
	if (wording->has_digit || wording->named)
		return false;
	if (wording->separators >= 2)
		return wording->words <= 3 * (wording->separators + 1);
	return !wording->punctuated && wording->capitalized >= 5 &&
		   wording->capitalized * 4 >= wording->words * 3;
}

/* The traits of a row that is not fixed. Its last line has these signs. */
static uint16
wording_traits(Stretch row, uint16 signs)
{
	bool sentence = (signs & SIGN_CLOSES) != 0;
	uint16 traits =
		(sentence ? ROW_SENTENCE : 0) | (signs & (SIGN_ASKS | SIGN_LEADS_ON) ? ROW_LEADS_ON : 0);
	Stretch start = row;
	Wording wording = {0};

	/* Of a long sentence, only the start can say anything more. */
	if (traits != 0 && stretch_size(row) > LONGEST_FAREWELL)
	{
		start.end = start.start + LONGEST_NAME;
		traits |= ROW_LONG;
	}
	if (!(traits & ROW_LONG) || find_mark(start, ":") != NULL || find_mark(start, "\uFF1A") != NULL)
		wording = read_wording(start);
	traits |= wording.named ? ROW_NAMED : 0;
	/* "Hope this helps." ends many texts, and is their own words. */
	if (wording.words >= (sentence ? 4 : 3))
		traits |= ROW_LONG;
	if (claims_copyright(row) || is_page_number(row) ||
		(traits == (traits & ROW_LONG) && is_menu(&wording)))
		return traits | ROW_FURNITURE | ROW_LONG;
	if (traits == (traits & ROW_LONG) && !wording.has_digit && stretch_size(row) <= LONGEST_LINK)
		traits |= ROW_LINK | (wording.words >= 3 && wording.words <= 4 && wording.ends_small &&
									  !wording.punctuated
								  ? ROW_PHRASE
								  : 0);
	return traits;
}

/* Finds the next number that is no part of a word: 7, 1,200, 10:45 or 2001-2020. */
static bool
next_number(Stretch line, Stretch *number)
{
	const char *at = number->end;

	for (;; at++)
	{
		uint64 bytes;

		/* Digits are among the few characters with these high bits. */
		for (; line.end - at >= 8; at += 8)
		{
			memcpy(&bytes, at, sizeof(bytes));
			bytes = (bytes & UINT64CONST(0xF0F0F0F0F0F0F0F0)) ^ UINT64CONST(0x3030303030303030);
			if ((bytes - UINT64CONST(0x0101010101010101)) & ~bytes &
				UINT64CONST(0x8080808080808080))
				break;
		}
		while (at < line.end && (*at & 0xF0) != 0x30)
			at++;
		if (at == line.end)
			return false;
		if (is_digit(*at) && (at == line.start || !is_name(at[-1])))
			break;
	}
	for (number->start = at; at < line.end && is_digit(*at);)
	{
		Stretch rest = {++at, line.end};
		int mark = starts_with(rest, " - ") || starts_with(rest, "\u2013")					 ? 3
				   : at < line.end && (*at == ',' || *at == '.' || *at == ':' || *at == '-') ? 1
																							 : 0;

		at += stretch_size(rest) > mark && is_digit(at[mark]) ? mark : 0;
	}
	number->end = at;
	return true;
}

/* Do this line's numbers tell of the page itself, and not of its subject? */
static bool
tells_of_page(Stretch line)
{
	static const char *const marks[] = {"This page has been ", "This page was ", NULL};

	return claims_copyright(line) || is_page_number(line) || starts_with_any(line, marks);
}

/* Where the word after a number ends. It varies with the number, as in "1 day" and "2 days". */
static const char *
skip_unit(const char *at, const char *end)
{
	at += at < end && *at == ' ';
	while (at < end && (is_letter(*at) || IS_HIGHBIT_SET(*at)))
		at++;
	return at;
}

/* Adds a line's words to a row's hash, and the numbers that say something to a hash of their own.
 */
static void
hash_line(Row *row, uint64 *numbers, Stretch line)
{
	const char *unhashed = line.start;
	Stretch number = {line.start, line.start};
	bool more = next_number(line, &number);
	bool numbers_count = more && !tells_of_page(line);

	for (; more; more = next_number(line, &number))
	{
		row->hash = hash_64(unhashed, number.start - unhashed, row->hash);
		if (numbers_count)
		{
			number.end = skip_unit(number.end, line.end);
			*numbers = hash_64(number.start, stretch_size(number), *numbers);
		}
		unhashed = number.end;
	}
	row->hash = hash_64(unhashed, line.end - unhashed, row->hash);
}

static bool
is_fixed(const Line *line, Stretch text)
{
	if (line->kind == LINE_CODE || line->kind == LINE_FENCED || *text.start == '#' ||
		*text.start == '|' || has(line, SIGN_QUESTION | SIGN_ANSWER | SIGN_RESULT))
		return true;
	if (has(line, SIGN_CLOSES) && stretch_size(text) <= WIDEST_WRAP &&
		find_mark(text, "answer is ") != NULL)
		return true;
	return has(line, SIGN_ITEM) && item_number(text) > 0 && !claims_copyright(text);
}

/* The end of a wrapped sentence, such as "him.", may be common without being boilerplate. */
static bool
wraps(Stretch here, Stretch next)
{
	char last = here.end[-1];

	if (stretch_size(here) < NARROWEST_WRAP || stretch_size(here) > WIDEST_WRAP ||
		stretch_size(next) > WIDEST_WRAP || last == '.' || last == '!' || last == '?')
		return false;
	return last == ',' || is_lower(*next.start) ||
		   (stretch_size(next) > 1 && is_upper(last) && is_upper(next.start[0]) &&
			is_upper(next.start[1]));
}

/* Reads a row that starts at a line that is not blank, but not the blank lines after it. */
static Row
row_at(const Document *document, const Line *first)
{
	const Line *end = document->line + document->count;
	const Line *last = first;
	Stretch text = line_text(document, first);
	Stretch whole = text;
	Row row = {.lines = 1};
	uint64 numbers = 0;

	if (!has_word(text))
	{
		row.traits = ROW_WORDLESS | (first->kind == LINE_PROSE ? 0 : ROW_FIXED);
		while (++last < end && last->kind == first->kind && row.lines < PG_UINT16_MAX &&
			   !has_word(line_text(document, last)))
			row.lines++;
		return row;
	}
	row.traits = is_fixed(first, text) ? ROW_FIXED : 0;
	for (;; last++, row.lines++)
	{
		Stretch next;

		hash_line(&row, &numbers, text);
		if (last + 1 == end || last[1].kind == LINE_BLANK || row.lines == PG_UINT16_MAX ||
			line_size(last) < NARROWEST_WRAP)
			break;
		next = line_text(document, last + 1);
		if (stretch_size(next) == 0 || is_any(&row, ROW_FIXED) || !wraps(text, next))
			break;
		text = next;
		whole.end = next.end;
	}
	row.hash ^= numbers & NUMBER_BITS;
	row.size = (uint16) Min(stretch_size(whole), PG_UINT16_MAX);
	row.traits |= first->kind == LINE_LIST || first->kind == LINE_TABLE ? ROW_LISTED : 0;
	if (is_any(&row, ROW_FIXED))
		row.traits |= (has(last, SIGN_ASKS | SIGN_LEADS_ON) ? ROW_LEADS_ON : 0) |
					  (*whole.start == '#' ? ROW_MARKED : 0);
	else
		row.traits |= wording_traits(whole, last->signs);
	return row;
}

/* Turns a row's bytes from this machine's order to the network's, or back. */
static inline Row
swap_bytes(Row row)
{
	return (Row){pg_hton64(row.hash), pg_hton16(row.traits), pg_hton16(row.size),
				 pg_hton16(row.lines), pg_hton16(row.blanks)};
}

static void
put_outline_row(StringInfo output, Row row)
{
	row = swap_bytes(row);
	appendBinaryStringInfoNT(output, (const char *) &row, sizeof(row));
}

void
outline_write(Bytes text, StringInfo output)
{
	Hash128 hash = hash_128(text.data, text.size, 0);
	Stretch only = trim_line(text.data, text.data + text.size);
	Document document;
	const Line *end;

	appendBinaryStringInfoNT(output, (const char *) &hash, sizeof(hash));
	/* A text of one line says nothing about its line, which needs only a hash. */
	if (stretch_size(only) > 0 && memchr(text.data, '\n', text.size) == NULL)
	{
		Row row = {.lines = 1};
		uint64 numbers = 0;

		hash_line(&row, &numbers, only);
		row.hash ^= numbers & NUMBER_BITS;
		put_outline_row(output, row);
		return;
	}
	document = read_document(text.data, text.size);
	end = document.line + document.count;
	for (const Line *line = document.line; line < end;)
	{
		Row row =
			line->kind == LINE_BLANK ? (Row){.traits = ROW_WORDLESS} : row_at(&document, line);

		CHECK_FOR_INTERRUPTS();
		for (line += row.lines;
			 line < end && line->kind == LINE_BLANK && row.blanks < PG_UINT16_MAX; line++)
			row.blanks++;
		put_outline_row(output, row);
	}
}

Outline
outline_read(Bytes input)
{
	static Scratch space;
	Outline outline = {.count = outline_rows(input.size)};
	Row *rows;

	wire_check(input.size % sizeof(Row) == 0);
	outline.text_hash = (const Hash128 *) take_raw(&input, sizeof(Hash128));
	scratch_trim(&space);
	outline.rows = rows = scratch_reserve(&space, input.size + 1);
	memcpy(rows, input.data, input.size);
	for (int32 i = 0; i < outline.count; i++)
		rows[i] = swap_bytes(rows[i]);
	return outline;
}
