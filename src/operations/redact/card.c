/*
 * Payment cards. One number in ten passes Luhn's check, so a card also needs a word that names
 * it, or a large issuer's first digits and a place where no other number would stand.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/numbers.h"

static const char *const card_words =
	" card cards creditcard cardnumber cc ccn credit debit visa mastercard amex maestro jcb"
	" unionpay cvv cvc expires expiry karte kreditkarte kartennummer carte carta tarjeta cartão ";

static const char *const card_strings[] = {"卡", "カード", "카드", "карт", "Карт", NULL};

static const char *const arithmetic_words =
	" of by than times plus minus divided divide factor factors multiple prime sum product return"
	" seed id ";

/* Ranges of the first four digits, and the length that goes with them. */
static const int issuers[][3] = {{4000, 4999, 16}, {5100, 5599, 16}, {2221, 2720, 16},
								 {3400, 3499, 15}, {3700, 3799, 15}, {3528, 3589, 16},
								 {6011, 6011, 16}, {6200, 6299, 16}, {6440, 6599, 16},
								 {3000, 3059, 14}, {3600, 3699, 14}, {3800, 3899, 14}};

static bool
passes_luhn(const Search *search, int32 start, int32 end)
{
	int sum = 0;
	int place = 0;

	for (int32 at = end - 1; at >= start; at--)
		if (is_digit(search->text[at]))
		{
			int digit = (search->text[at] - '0') << (place++ % 2);

			sum += digit > 9 ? digit - 9 : digit;
		}
	return sum % 10 == 0;
}

static bool
has_issuer(const Search *search, int32 start, int ndigits)
{
	int first = group_value(search, &(DigitGroup){.start = start, .end = start + 4});

	for (size_t i = 0; i < lengthof(issuers); i++)
		if (first >= issuers[i][0] && first <= issuers[i][1] && ndigits == issuers[i][2])
			return true;
	return false;
}

static bool
is_named(const Search *search, int32 start, int32 end)
{
	NearWords near;

	words_before(search, start, 48, &near);
	if (any_listed(&near, MAX_NEAR_WORDS, card_words) ||
		stands_before(search, start, 24, card_strings))
		return true;
	words_after(search, end, 24, &near);
	return any_listed(&near, 4, card_words);
}

/* Is it neither part of a table of figures, nor of a sum, a program or a URL? */
static bool
stands_alone(const Search *search, const Number *number, int ngroups)
{
	int32 start = number->start;
	int32 end = number->groups[ngroups - 1].end;
	uint8 before = byte_at(search, start - 1);
	NearWords near;

	if (ngroups > 1)
		return !number->follows_number &&
			   (ngroups == number->ngroups || number->groups[ngroups].size < 4) &&
			   group_value(search, &number->groups[1]) % 50 +
					   group_value(search, number->groups) % 50 >
				   0;
	/* A dump of cards has their expiry next. */
	if (byte_at(search, end) == '|' && is_digit(byte_at(search, end + 1)))
		return true;
	if (number->groups[0].size < 15 || has_at(search, end - 4, "0000") || number->follows_number ||
		is_operand(search, start, end) ||
		!(before == 0 || before >= 0x80 || is_one_of(before, " \t\n:\"'")))
		return false;
	words_before(search, start, 3, &near);
	if (near.count == 0 && before == ' ')
		return false;
	return !any_listed(&near, 1, arithmetic_words);
}

/* Cards are written whole, in fours, or as 4, 6 and the rest. */
static bool
is_card_layout(const Number *number, int ngroups)
{
	const DigitGroup *groups = number->groups;

	for (int i = 1; i < ngroups; i++)
		if (groups[i].mark != groups[1].mark || !is_one_of(groups[i].mark, " -.") ||
			groups[i].size > 6 ||
			(groups[i - 1].size != 4 && !(i == 2 && ngroups == 3 && groups[1].size == 6)))
			return false;
	return groups[ngroups - 1].total >= 12 && groups[ngroups - 1].total <= 19;
}

int32
card_end(const Search *search, const Number *number)
{
	int32 start = number->start;

	/* Not an ISBN, nor the end of a UUID. */
	if (!is_digit(search->text[start]) || search->text[start] == '9' ||
		has_at(search, start, "0000") ||
		(byte_at(search, start - 1) == '-' && byte_at(search, start - 6) == '-'))
		return 0;
	for (int ngroups = Min(number->ngroups, 5); ngroups > 0; ngroups--)
	{
		const DigitGroup *last = &number->groups[ngroups - 1];

		if (is_card_layout(number, ngroups) && may_end_with(search, number, ngroups) &&
			(ngroups == number->ngroups || last[1].mark != '/' || ngroups == 1) &&
			passes_luhn(search, start, last->end) &&
			(is_named(search, start, last->end) ||
			 (has_issuer(search, start, last->total) && stands_alone(search, number, ngroups))))
			return last->end;
	}
	return 0;
}
