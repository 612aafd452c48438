/*
 * The marks that a copy of a text may gain or lose while it still reads the same.
 */
#include "postgres.h"

#include <unicode/uchar.h>
#include <unicode/ustring.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "text/ascii.h"
#include "text/char_class.h"
#include "text/escapes.h"
#include "text/markup.h"
#include "text/mojibake.h"
#include "text/typography.h"
#include "text/vector.h"

/* From here on, the marks of most scripts are letters that no copy leaves out. */
#define FIRST_WITH_NEEDED_MARKS 0x780
#define FIRST_WITHOUT_SPACES 0xE00

/* What a character is read as: one of these, or another character that is no longer. */
typedef enum Reading
{
	READ_ITSELF = 1,
	READ_NOTHING,
	READ_APOSTROPHE,
	READ_SUPERSCRIPT,
	READ_UNSPACED /* itself, in a script that is written without spaces */
} Reading;

/* A text that is being rewritten in place. */
typedef struct Rewrite
{
	char *text;
	int32 read;
	int32 written;
	int32 after_unspaced; /* where the latest READ_UNSPACED was written, or zero */
	int32 contractions;
} Rewrite;

static pg_noinline int32
learn_reading(UChar32 code)
{
	CharClass class = char_class(code);
	bool has_optional_marks = code < FIRST_WITH_NEEDED_MARKS || (code >= 0x1E00 && code < 0x2000);
	int type = u_getIntPropertyValue(code, UCHAR_DECOMPOSITION_TYPE);

	if (u_strchr32(u"'´ʼ‘’＇", code) != NULL)
		return READ_APOSTROPHE;
	if (u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) ||
		code == 0x0640 /* tatweel */ || (has_optional_marks && class & CHAR_EXTENDS))
		return READ_NOTHING;
	if (code == '_' || code == u'＿' || u_isUWhiteSpace(code))
		return ' ';
	if (class & CHAR_DICTIONARY || (class & CHAR_EXTENDS && code >= FIRST_WITHOUT_SPACES))
		return READ_UNSPACED;
	if (u_isdigit(code))
		return '0' + u_charDigitValue(code);
	if (type == U_DT_SUPER && u_isdigit(decomposition_start(code)))
		return READ_SUPERSCRIPT;
	if (type == U_DT_CANONICAL && has_optional_marks)
		return decomposition_start(code);

	/* Arabic and Persian keyboards differ in yeh and kaf. */
	return code == 0x0649 || code == 0x06CC ? 0x064A : code == 0x06A9 ? 0x0643 : READ_ITSELF;
}

static inline int32
reading_of(UChar32 code)
{
	static uint16 readings[0x10000];

	if (unlikely(code >= (UChar32) lengthof(readings)))
		return learn_reading(code);
	if (unlikely(readings[code] == 0))
		readings[code] = learn_reading(code);
	return readings[code];
}

/* Returns the number of bytes before the next that may change, or before the zero at the end. */
static inline int32
count_plain(const char *text)
{
	for (int32 count = 0;; count += (int32) sizeof(Vector))
	{
		Vector bytes;
		Vector next;
		Vector found;

		memcpy(&bytes, text + count, sizeof(Vector));
		memcpy(&next, text + count + 1, sizeof(Vector));
		found = (Vector) ((bytes - 1 >= 0x7F) | (bytes == '\'') | (bytes == '_') |
						  ((bytes == ',') & (next - '0' < 10)) | ((bytes == '-') & (next < ' ')));
		if (vector_bits(found) != 0)
			return count + __builtin_ctz(vector_bits(found));
	}
}

/* Treebank's tokenizer writes "did n't" and "who 'd", whose spaces go with the apostrophe. */
static void
take_apostrophe(Rewrite *rewrite)
{
	const char *next = rewrite->text + rewrite->read;
	char *end = rewrite->text + rewrite->written;
	char ending[3];
	int size = 0;

	for (; size < (int) sizeof(ending) && is_letter(next[size]); size++)
		ending[size] = (char) (next[size] | 0x20);
	if (size == 0 || rewrite->written == 0)
		return;
	if (rewrite->written > 2 && size == 1 && *ending == 't' && (end[-1] | 0x20) == 'n' &&
		end[-2] == ' ')
	{
		end[-2] = 'n';
		rewrite->written--;
	}
	else if (end[-1] == ' ' && find_name("d ll m re s ve", ending, size) >= 0)
		rewrite->written--;
	rewrite->contractions += rewrite->written > 0 && is_letter(rewrite->text[rewrite->written - 1]);
}

/* Takes a comma that may group digits, or a hyphen that may break a word at the end of a line. */
static void
take_punctuation(Rewrite *rewrite)
{
	char mark = rewrite->text[rewrite->read++];
	const char *next = rewrite->text + rewrite->read;
	char previous = (char) (rewrite->written > 0 ? rewrite->text[rewrite->written - 1] : ' ');
	int32 line_end = (next[0] == '\r') + 1;

	if (mark == ',' && is_digit(previous) && is_digit(next[1]) && is_digit(next[2]))
		return;
	if (mark == '-' && next[line_end - 1] == '\n' && !is_digit(next[line_end]) &&
		(is_letter(previous) || IS_HIGHBIT_SET(previous)))
		rewrite->read += line_end;
	else
		rewrite->text[rewrite->written++] = mark;
}

static inline void
take_character(Rewrite *rewrite, int32 size)
{
	char *text = rewrite->text;
	int32 start = rewrite->read;
	UChar32 code = char_next(text, &rewrite->read, size);
	int32 reading = reading_of(code);

	if (reading == READ_UNSPACED && rewrite->after_unspaced > 0)
	{
		int32 end = rewrite->written;

		while (end > rewrite->after_unspaced && (uint8) text[end - 1] <= ' ')
			end--;
		rewrite->written = end == rewrite->after_unspaced ? end : rewrite->written;
	}
	switch (reading)
	{
		case READ_ITSELF:
		case READ_UNSPACED:
			while (start < rewrite->read)
				text[rewrite->written++] = text[start++];
			if (reading == READ_UNSPACED)
				rewrite->after_unspaced = rewrite->written;
			break;
		case READ_NOTHING:
			break;
		case READ_APOSTROPHE:
			take_apostrophe(rewrite);
			break;
		case READ_SUPERSCRIPT:
			/* "x²" is "x^2", and "10²³" is "10^{23}". */
			start = rewrite->read;
			text[rewrite->written++] = ' ';
			for (; reading_of(code) == READ_SUPERSCRIPT; code = char_next(text, &start, size + 1))
			{
				text[rewrite->written++] = (char) decomposition_start(code);
				rewrite->read = start;
			}
			break;
		default:
			unicode_to_utf8(reading, (uint8 *) text + rewrite->written);
			rewrite->written += U8_LENGTH(reading);
	}
}

/*
 * Returns a copy of a text as a reader sees it. That is without escapes, markup, mojibake,
 * invisible characters, accents, vowel points, apostrophes, the commas that group digits, the
 * hyphens that end lines, and white space within a script that needs none. Underscores become
 * spaces.
 */
PlainText
strip_typography(Bytes original)
{
	char *text = palloc_extended(original.size + 2 * sizeof(Vector), MCXT_ALLOC_HUGE);
	Rewrite rewrite = {.text = text};
	size_t size = original.size;

	memcpy(text, original.data, size);
	text[size] = '\0';
	size = mend_mojibake(text, strip_markup(text, decode_escapes(text, size)));
	memset(text + size, 0, 2 * sizeof(Vector));
	for (;;)
	{
		int32 plain = count_plain(text + rewrite.read);

		CHECK_FOR_INTERRUPTS();
		if (rewrite.written < rewrite.read)
			memmove(text + rewrite.written, text + rewrite.read, plain);
		rewrite.written += plain;
		rewrite.read += plain;
		if (text[rewrite.read] == '\0')
			return (PlainText){{text, rewrite.written}, rewrite.contractions};

		if (text[rewrite.read] == ',' || text[rewrite.read] == '-')
			take_punctuation(&rewrite);
		else
			do
				take_character(&rewrite, (int32) size);
			while (IS_HIGHBIT_SET(text[rewrite.read]) && !INTERRUPTS_PENDING_CONDITION());
	}
}
