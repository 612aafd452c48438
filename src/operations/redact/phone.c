/*
 * Phone numbers. They have no check digit, so one is known by a layout that little else has, or
 * by a word that introduces it.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/numbers.h"

#define MIN_DIGITS 7
#define MAX_DIGITS 15

/* These name a phone, so other words may come between them and the number. */
static const char *const phone_words =
	" phone phones telephone cellphone tel fax facsimile hotline helpline whatsapp tty"
	" freephone landline telefon telefono teléfono telefone telefoon téléphone tél tlf tfno telefax"
	" puh celular móvil ";

/* These mean other things too, so only the linking words may. */
static const char *const calling_words =
	" call calling called dial ring text sms message messages contact contacted reach reached"
	" answering mobile mobil mob cell ph office desk toll appelez appeler"
	" contactez joindre llame llama llamar llámanos ligue chiama chiamare erreichen erreichbar ";
static const char *const linking_words =
	" me us him her them at on to is my our the number numbers no nr free now today directly"
	" please via or au le nous moi al sie uns mich unter ";

static const char *const labels_after = " phone tel fax mobile cell office home work ";

static const char *const phone_strings[] = {
	"电话",	   "電話", "手机", "手機", "传真", "携帯",	"전화", "тел.", "тел:", "Тел",
	"телефон", "факс", "τηλ",  "Τηλ",  "هاتف", "טלפון", "फोन",	"โทร",	NULL};

/* These name a number of another kind. */
static const char *const other_words =
	" isbn issn doi orcid pmid patent serial order invoice part model item sku id ref version vat"
	" account case pp pages imei ";

static const char *const units = " users people units subscribers times km kg hz bytes usd eur ";

static bool
is_year(const Search *search, const DigitGroup *group)
{
	return group->size == 4 && (uint32) (group_value(search, group) - 1800) < 300;
}

static bool
is_day_or_month(const Search *search, const DigitGroup *group)
{
	return group->size <= 2 && group_value(search, group) <= 31;
}

/* Is it a date, a decimal, a version, a round amount, or a range of years, pages or amounts? */
static bool
is_other_figure(const Search *search, const Number *number, int ngroups)
{
	const DigitGroup *groups = number->groups;
	const DigitGroup *last = &groups[ngroups - 1];

	if (ngroups >= 3 && is_day_or_month(search, &groups[1]) &&
		((is_year(search, &groups[0]) && is_day_or_month(search, &groups[2])) ||
		 (is_day_or_month(search, &groups[0]) &&
		  (is_year(search, &groups[2]) || groups[2].mark == '/'))))
		return true;
	if (ngroups >= 2 && ngroups <= 3 && !number->has_plus && search->text[groups[0].start] != '0' &&
		last->mark == '-' && last[-1].size == last->size && last->size <= 4 &&
		(uint32) (group_value(search, last) - group_value(search, last - 1)) < 50)
		return true;
	if (ngroups == 2 && groups[1].mark == '.')
		return !number->has_plus;
	/* Of versions, a later part is often a single digit. */
	if (ngroups > 2 && groups[1].mark == '.' && groups[1].size == 1 && !number->has_plus)
		return true;
	if (ngroups == 1)
		return has_at(search, last->end - 5, "00000");
	return (is_year(search, &groups[0]) && is_year(search, &groups[1])) ||
		   (ngroups == 2 && !number->has_plus && group_value(search, &groups[0]) % 50 == 0 &&
			group_value(search, last) % 50 == 0) ||
		   (last->size == 3 && group_value(search, last) + group_value(search, last - 1) == 0);
}

/* Returns the groups of such as (212) 555-0142 or 1-212-555-0142, or 0. */
static int
american_groups(const Search *search, const Number *number)
{
	int first = number->groups[0].size <= 3 && group_value(search, number->groups) == 1;
	const DigitGroup *groups = number->groups + first;

	if (!may_end_with(search, number, first + 3) || groups[0].size != 3 || groups[1].size != 3 ||
		groups[2].size != 4 || search->text[groups[0].start] < '2')
		return 0;
	if (group_value(search, &groups[0]) % 50 + group_value(search, &groups[1]) % 50 +
			group_value(search, &groups[2]) % 50 ==
		0)
		return 0;
	/* A dot and then a hyphen is how clauses and parts are numbered: 252.227-7013. */
	if (groups[1].mark == '.' && groups[2].mark == '-' && first == 0)
		return 0;
	if (groups[1].mark == ')' || groups[2].mark == '-' ||
		(groups[1].mark == '.' && groups[2].mark == '.'))
		return first + 3;
	return 0;
}

/* Returns how many of the groups make up one phone number, if any do, or 0. */
static int
phone_groups(const Search *search, const Number *number)
{
	const DigitGroup *groups = number->groups;
	int ngroups = number->ngroups;

	/* A second number, or the hours, may follow a whole one. */
	for (int i = 1; i < ngroups; i++)
		if (groups[i - 1].total >= 9 &&
			(is_one_of(groups[i].mark, "/()") || has_at(search, groups[i - 1].end, " - ")))
			ngroups = i;
	if (groups[ngroups - 1].total > MAX_DIGITS && number->has_plus)
		while (ngroups > 1 && groups[ngroups - 2].total >= 11)
			ngroups--;
	if (ngroups > 1 && groups[ngroups - 1].mark == ' ' && !may_end_with(search, number, ngroups))
		ngroups--;
	return groups[ngroups - 1].total >= MIN_DIGITS && groups[ngroups - 1].total <= MAX_DIGITS &&
				   may_end_with(search, number, ngroups)
			   ? ngroups
			   : 0;
}

/* Days, pages and a lottery's numbers are listed in order, and a dump of bytes has zeros. */
static bool
is_list_of_pairs(const Search *search, const DigitGroup *groups, int ngroups)
{
	bool ascends = true;

	for (int i = 1; i < ngroups; i++)
	{
		if (group_value(search, &groups[i]) == 0)
			return true;
		ascends &= group_value(search, &groups[i]) > group_value(search, &groups[i - 1]);
	}
	return ascends;
}

static bool
has_phone_layout(const Search *search, const Number *number, int ngroups)
{
	const DigitGroup *groups = number->groups;
	const DigitGroup *last = &groups[ngroups - 1];
	const char *digits = search->text + groups[0].start;
	uint8 before = byte_at(search, number->start - 1);

	if (number->has_plus)
	{
		if (digits[0] == '0' || is_alnum(before) || is_one_of(before, ")]}"))
			return false;
		if (ngroups == 1)
			return last->total >= 11 && last->total <= 13 &&
				   (digits[0] != '1' || last->total == 11);
		return last->total >= 10 && (ngroups > 2 || last->mark != '.') &&
			   (groups[1].mark != '.' || last->mark == '.');
	}
	if (ngroups < 2 || number->follows_number || is_one_of(before, "/-."))
		return false;
	for (int i = 1; i < ngroups; i++)
		if (groups[i].size < 2 || groups[i].mark == '(' || (i > 1 && groups[i].mark == '/'))
			return false;
	if (number->in_brackets && digits[0] != '0')
		return ngroups == 3 && groups[0].size >= 2 && groups[0].size <= 3 && last->total >= 10 &&
			   last->total <= 11 && last->size == 4 && last->mark == '-';
	/* Numbers that are free to call. */
	if (ngroups == 3 && groups[1].size == 3 && last->size >= 3 && last->size <= 4 &&
		groups[0].size == 4 &&
		(has_at(search, number->start, "1800") || has_at(search, number->start, "1300")))
		return true;
	/* At home, most countries dial a zero first. France writes pairs. */
	if (digits[0] != '0' || digits[1] == '0' || groups[0].size < 2 || groups[0].size > 5 ||
		last->total < 10 - (ngroups == 3 && last->mark == ' ') || last->total > 11)
		return false;
	if (ngroups == 5)
		return groups[1].mark == last->mark &&
			   (last->mark == '.' || !is_list_of_pairs(search, groups, ngroups));
	return last->mark != '.' && (ngroups > 2 || is_one_of(last->mark, " )"));
}

static bool
is_introduced(const Search *search, const Number *number, int ngroups)
{
	const DigitGroup *last = &number->groups[ngroups - 1];
	const PrivateSpan *previous = search->nspans > 0 ? &search->spans[search->nspans - 1] : NULL;
	NearWords near;

	if (stands_before(search, number->start, 32, phone_strings))
		return true;
	words_before(search, number->start, 32, &near);
	if (any_listed(&near, ngroups == 1 && last->total < 10 ? 1 : 3, phone_words))
		return true;
	if (ngroups == 1 && (last->total < 9 || last->total > 12))
		return any_listed(&near, 1, linking_words) && any_listed(&near, 3, phone_words);
	if (previous != NULL && previous->kind == KIND_PHONE && number->start - previous->end <= 4)
		return true;
	for (int i = 0; i < near.count; i++)
	{
		if (strstr(calling_words, near.words[i]) || strstr(phone_words, near.words[i]))
			return true;
		if (!strstr(linking_words, near.words[i]))
			break;
	}
	/* Letterheads abbreviate. */
	if (ngroups > 1 && last->total >= 9 && any_listed(&near, 1, " t m p f "))
		return byte_at(search, number->start - 2) == ':' ||
			   byte_at(search, number->start - 1) == ':';
	words_after(search, last->end, 2, &near);
	return byte_at(search, last->end) != '.' && any_listed(&near, 1, labels_after);
}

/* Is it part of a DOI, or of a URL's path? Its parameters may well be phone numbers. */
static bool
in_link(const Search *search, int32 start, bool is_american)
{
	for (int32 at = start - 1; start - at < 128 && byte_at(search, at) > ' '; at--)
		if (is_one_of(search->text[at], "=\",<>") || (uint8) search->text[at] >= 0x80)
			break;
		else if (search->text[at] == '/' &&
				 (has_at(search, at - 7, "10.") || has_at(search, at - 8, "10.") ||
				  (!is_american && has_at(search, at - 2, "://"))))
			return true;
	return false;
}

static int32
with_extension(const Search *search, int32 end)
{
	int32 at = end + (byte_at(search, end) == ' ');
	int32 first;

	if (is_listed(search, at, at + 3, " ext "))
	{
		at += 3 + (byte_at(search, at + 3) == '.');
		at += byte_at(search, at) == ' ';
	}
	else if ((byte_at(search, at++) | 0x20) != 'x')
		return end;
	for (first = at; at - first < 6 && is_digit(byte_at(search, at));)
		at++;
	return at > first && !is_alnum(byte_at(search, at)) ? at : end;
}

int32
phone_end(const Search *search, const Number *number)
{
	int ngroups = american_groups(search, number);
	bool is_american = ngroups > 0;
	NearWords near;
	int32 end;

	if (!is_american)
	{
		ngroups = number->follows_number && !number->has_plus ? 0 : phone_groups(search, number);
		if (ngroups == 0 || byte_at(search, number->start - 1) == '$' ||
			is_other_figure(search, number, ngroups))
			return 0;
		end = number->groups[ngroups - 1].end;
		if (!(has_phone_layout(search, number, ngroups) &&
			  !is_operand(search, number->start, end)) &&
			!is_introduced(search, number, ngroups))
			return 0;
	}
	end = number->groups[ngroups - 1].end;
	words_after(search, end, 2, &near);
	if (any_listed(&near, 1, units) ||
		in_link(search, number->start, is_american || number->has_plus))
		return 0;
	words_before(search, number->start, 8, &near);
	if (!number->has_plus && any_listed(&near, 1, other_words))
		return 0;
	return with_extension(search, end);
}
