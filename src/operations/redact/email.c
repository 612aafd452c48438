/*
 * E-mail addresses. What tells them from logo@2x.png or x@w.T is the end of the domain.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/recognisers.h"

#define MAX_LOCAL 64
#define MAX_DOMAIN 255

static const char *const common_endings =
	" com org net edu gov mil int info biz pro aero asia cat coop jobs mobi museum tel travel app"
	" dev xyz online site tech email cloud club shop store blog agency studio ninja рф ";

/* Files, systemd's units and hosts that no mail reaches. */
static const char *const other_endings =
	" js ts gz xz rb cs db png jpg jpeg gif svg webp css html json xml txt pdf yaml yml service"
	" socket timer target local localdomain ";

static const char *const mail_words = " mail email mailto contact write reach from to cc at is ";

static bool
in_label(const Search *search, int32 at)
{
	return in_letter(search, at) || is_digit(byte_at(search, at)) || byte_at(search, at) == '-';
}

static bool
in_local_part(const Search *search, int32 at)
{
	uint8 byte = byte_at(search, at);

	if (byte == '.')
		return byte_at(search, at - 1) != '.';
	/* O'Brien and d'Arcy, but no opening quotation mark. */
	if (byte == '\'')
		return is_one_of(byte_at(search, at - 1), "ODod");
	return in_label(search, at) || is_one_of(byte, "_+%");
}

/* The size of a dot at an offset, or 0. Those who hide their at sign often spell it too. */
static int
dot_at(const Search *search, int32 at)
{
	int32 open = at + (byte_at(search, at) == ' ');

	if (byte_at(search, at) == '.')
		return 1;
	if (!is_one_of(byte_at(search, open), "[(") || !is_one_of(byte_at(search, open + 4), "])") ||
		!is_listed(search, open + 1, open + 4, " dot "))
		return 0;
	return open + 5 + (byte_at(search, open + 5) == ' ') - at;
}

static int32
local_start(const Search *search, int32 sign)
{
	int32 start = sign;

	while (sign - start < MAX_LOCAL && !(start < sign && follows_escape(search, start)))
	{
		if (in_local_part(search, start - 1))
			start--;
		else if (start < sign && dot_at(search, start - 7) == 7)
			start -= 7;
		else if (start < sign && dot_at(search, start - 5) == 5)
			start -= 5;
		else
			break;
	}
	while (start < sign &&
		   (is_one_of(byte_at(search, start), ".-+'%") || (byte_at(search, start) & 0xC0) == 0x80))
		start++;
	return start;
}

/* The end of a label's first word, since a lost space leaves such as "comPlease". */
static int32
ending_end(const Search *search, int32 at, int32 limit)
{
	while (at < limit && in_letter(search, at++))
		if (!in_letter(search, at) ||
			(is_lower(search->text[at - 1]) && is_upper(byte_at(search, at))))
			return at;
	return 0;
}

static bool
is_common_ending(const Search *search, int32 start, int32 end)
{
	bool is_country = end - start == 2 && is_letter(search->text[start]) &&
					  is_lower(search->text[start]) == is_lower(search->text[start + 1]);

	/* As in x@y.to(device). */
	if (is_country)
		return !is_one_of(byte_at(search, end), "(_") && !is_digit(byte_at(search, end));
	return is_listed(search, start, end, common_endings);
}

/* There are over a thousand other endings, which only their place tells from a program's names. */
static bool
is_introduced(const Search *search, int32 start, int32 end)
{
	NearWords near;

	if (is_one_of(byte_at(search, end), "([_"))
		return false;
	words_before(search, start, 16, &near);
	return any_listed(&near, 2, mail_words) ||
		   (byte_at(search, start - 1) == '<' && byte_at(search, end) == '>');
}

void
find_email(Search *search, int32 sign_start, int32 sign_end)
{
	int32 limit = Min(sign_end + MAX_DOMAIN, search->size);
	int32 start = local_start(search, sign_start);
	int32 common_end = 0;
	int32 rare_end = 0;

	if (start == sign_start || is_listed(search, start, sign_start, " git hg "))
		return;
	for (int32 at = sign_end; at < limit && in_label(search, at);)
	{
		int32 end = at > sign_end ? ending_end(search, at, limit) : 0;

		rare_end = 0;
		if (end - at >= 2 && !is_listed(search, at, end, other_endings))
		{
			rare_end = end - at > 2 ? end : 0;
			common_end = is_common_ending(search, at, end) ? end : common_end;
		}
		while (at < limit && in_label(search, at))
			at++;
		at += dot_at(search, at);
	}
	if (common_end > 0)
		search_add(search, start, common_end, KIND_EMAIL);
	else if (rare_end > 0 && (byte_at(search, rare_end) & 0xC0) != 0x80 &&
			 is_introduced(search, start, rare_end))
		search_add(search, start, rare_end, KIND_EMAIL);
}

/* Finds such as "ada [at] example [dot] org", from the first closing bracket. */
void
find_spelled_email(Search *search, int32 bracket)
{
	int32 open = bracket - 3;

	if ((byte_at(search, bracket - 1) | 0x20) == 't' &&
		(byte_at(search, bracket - 2) | 0x20) == 'a' && is_one_of(byte_at(search, open), "[("))
		find_email(search, open - (byte_at(search, open - 1) == ' '),
				   bracket + 1 + (byte_at(search, bracket + 1) == ' '));
}
