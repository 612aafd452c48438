/*
 * Reading a number's groups, and what cards and phones ask alike about its surroundings.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/numbers.h"
#include "operations/redact/recognisers.h"

#define MIN_DIGITS 7
#define MAX_DIGITS 19

/* Steps over what may part two groups, and returns the mark that stands for it, or 0. */
static char
read_mark(const Search *search, int32 *offset)
{
	int32 at = *offset;
	char mark = 0;

	for (int i = 0; i < 3 && !is_digit(byte_at(search, at)); i++)
	{
		uint8 byte = byte_at(search, at);
		int size = space_at(search, at);

		if (size > 0 && mark != ' ' && mark != '.')
			mark = (char) (mark ? mark : ' ');
		else if (byte == '(' || byte == ')')
			mark = (char) byte;
		else if (byte == '-' || (i == 0 && byte == '.') || byte == '/')
			mark = (char) (mark == ')' ? mark : byte);
		else if (has_at(search, at, "\xE2\x80") && (uint8) (byte_at(search, at + 2) - 0x90) < 4)
		{
			/* Hyphens and dashes, up to the en dash. */
			mark = '-';
			size = 3;
		}
		else
			return 0;
		at += Max(size, 1);
	}
	*offset = at;
	return (char) (is_digit(byte_at(search, at)) ? mark : 0);
}

static void
read_groups(const Search *search, int32 at, Number *number)
{
	int32 total = 0;
	char mark = 0;

	number->ngroups = 0;
	do
	{
		int32 start = at;

		while (at - start <= MAX_DIGITS && is_digit(byte_at(search, at)))
			at++;
		total += at - start;
		number->groups[number->ngroups++] = (DigitGroup){start, at, at - start, total, mark};
	} while (number->ngroups < MAX_GROUPS && (mark = read_mark(search, &at)) != 0);
}

/* Takes in the signs before the digits. Returns false within a longer number, name or path. */
static bool
read_start(const Search *search, int32 at, Number *number)
{
	uint8 before;
	int gap;

	number->has_plus = byte_at(search, at - 1) == '+';
	at -= number->has_plus;
	number->in_brackets =
		byte_at(search, at - 1) == '(' &&
		((number->ngroups > 1 && number->groups[1].mark == ')') ||
		 (number->ngroups > 2 && number->has_plus && number->groups[2].mark == ')'));
	at -= number->in_brackets;
	/* Only before "44 (0)" is a plus sign with a space no sum. */
	gap = number->ngroups > 2 && has_at(search, number->groups[1].start - 1, "(0)") &&
		  byte_at(search, at - 1) == ' ';
	if (!number->has_plus && byte_at(search, at - gap - 1) == '+')
	{
		number->has_plus = true;
		at -= gap + 1;
	}
	number->start = at;
	before = byte_at(search, at - 1);
	number->follows_number = before == ' ' && is_digit(byte_at(search, at - 2));
	if (number->has_plus || number->in_brackets)
		return !is_digit(before);
	/* Pages often lose the space after a word. */
	if (number->ngroups > 1 && number->groups[0].size >= 3 && is_lower(before) &&
		is_lower(byte_at(search, at - 2)) && is_letter(byte_at(search, at - 3)))
		return true;
	return starts_word(search, at) && before != '_' &&
		   !(is_one_of(before, ".-:") && is_digit(byte_at(search, at - 2)));
}

/* Can the number's first few groups be all that belongs together? */
bool
may_end_with(const Search *search, const Number *number, int ngroups)
{
	int32 end;
	uint8 after;

	if (ngroups > number->ngroups)
		return false;
	end = number->groups[ngroups - 1].end;
	after = byte_at(search, end);
	if (is_one_of(after, ".-") && is_digit(byte_at(search, end + 1)))
		return false;
	/* An x starts an extension, and a capital the next word, where a space was lost. */
	if (is_letter(after))
		return ngroups > 1 && (after == 'x' || is_listed(search, end, end + 3, " ext ") ||
							   (is_upper(after) && is_letter(byte_at(search, end + 1)) &&
								is_letter(byte_at(search, end + 2))));
	return !is_digit(after) && after != '_' && (after != '%' || is_alnum(byte_at(search, end + 1)));
}

/* Does it stand in a sum, or is it an amount? */
bool
is_operand(const Search *search, int32 start, int32 end)
{
	int32 before = start - 1 - (byte_at(search, start - 1) == ' ');
	int32 after = end + (byte_at(search, end) == ' ');

	/* A variable's name is one letter. */
	if (search->text[start] == '+' && is_lower(byte_at(search, before)) &&
		!in_letter(search, before - 1))
		return true;
	return is_one_of(byte_at(search, start - 1), "$^") ||
		   (is_one_of(byte_at(search, before), "+*=") && byte_at(search, before - 1) == ' ') ||
		   (is_one_of(byte_at(search, after), "+*=^") && byte_at(search, after + 1) != '*' &&
			byte_at(search, after + 1) != '\n');
}

/* For a group of up to nine digits. */
int
group_value(const Search *search, const DigitGroup *group)
{
	int value = 0;

	for (int32 at = group->start; at < Min(group->end, group->start + 9); at++)
		value = 10 * value + search->text[at] - '0';
	return value;
}

int32
find_card_or_phone(Search *search, int32 at)
{
	Number number;
	int32 end;

	read_groups(search, at, &number);
	if (number.groups[number.ngroups - 1].total < MIN_DIGITS || !read_start(search, at, &number))
		return at;
	if ((end = card_end(search, &number)) > 0)
		search_add(search, at, end, KIND_CARD);
	else if ((end = phone_end(search, &number)) > 0)
		search_add(search, number.start, end, KIND_PHONE);
	return Max(at, end);
}
