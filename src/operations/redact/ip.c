/*
 * Public IP addresses. Private and reserved ones identify nobody, and programs need them.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/recognisers.h"

/* The ranges that are not reachable from everywhere: a first address, and a prefix's length. */
static const uint8 reserved[][4] = {
	{0, 0, 0, 8},		{10, 0, 0, 8},	   {100, 64, 0, 10}, {127, 0, 0, 8},	{169, 254, 0, 16},
	{172, 16, 0, 12},	{192, 0, 0, 24},   {192, 0, 2, 24},	 {192, 168, 0, 16}, {198, 18, 0, 15},
	{198, 51, 100, 24}, {203, 0, 113, 24}, {224, 0, 0, 3}};

static const char *const network_words =
	" ip ips ipv addr address addresses host hostname server servers nameserver dns ping gateway"
	" proxy client inet ssh connect connected connection http https ftp tcp udp ";

static const char *const numbering_words =
	" v ver version versions release build firmware driver update patch rev revision section"
	" sections clause chapter paragraph table figure fig ec oid doi ";

static bool
is_public(const int *parts)
{
	int address = parts[0] << 16 | parts[1] << 8 | parts[2];

	for (size_t i = 0; i < lengthof(reserved); i++)
	{
		int first = reserved[i][0] << 16 | reserved[i][1] << 8 | reserved[i][2];

		if ((address ^ first) >> (24 - reserved[i][3]) == 0)
			return false;
	}
	return true;
}

/* Few addresses have so many small parts, and nearly all versions and numbers of sections do. */
static bool
is_like_version(const int *parts)
{
	int small = (parts[0] < 20) + (parts[1] < 20) + (parts[2] < 20) + (parts[3] < 20);

	return small >= 3 || (parts[0] < 10 && parts[1] < 30) || parts[3] == 0 ||
		   (parts[0] < 32 && parts[1] == 0);
}

/* As in "6.2.4.4. Basic operations", at the start of a line. */
static bool
numbers_heading(const Search *search, int32 start, int32 end)
{
	int32 at = start;

	while (start - at < 32 && is_one_of(byte_at(search, at - 1), " \t#"))
		at--;
	return (at == 0 || byte_at(search, at - 1) == '\n') && byte_at(search, end) == '.' &&
		   space_at(search, end + 1) > 0;
}

static bool
is_address(const Search *search, int32 start, int32 end, const int *parts)
{
	NearWords near;

	/* As in Firefox/52.9.1.30, unlike whois/52.9.1.30. */
	if (is_one_of(byte_at(search, start - 1), "-/_") && is_alnum(byte_at(search, start - 2)) &&
		is_like_version(parts))
		return false;
	words_before(search, start, 8, &near);
	if (any_listed(&near, 1, numbering_words))
		return false;
	if (!is_like_version(parts))
		return true;
	if (numbers_heading(search, start, end))
		return false;
	words_before(search, start, 32, &near);
	return (any_listed(&near, 3, network_words) && !any_listed(&near, 3, numbering_words) &&
			parts[3] != 0) ||
		   (byte_at(search, end) == ':' && is_digit(byte_at(search, end + 1)) &&
			is_digit(byte_at(search, end + 2)));
}

int32
find_ipv4(Search *search, int32 start)
{
	int parts[4] = {0};
	int32 at = start;

	for (int i = 0; i < 4; i++)
	{
		int32 first;

		if (i > 0 && byte_at(search, at++) != '.')
			return start;
		for (first = at; at - first < 4 && is_digit(byte_at(search, at)); at++)
			parts[i] = 10 * parts[i] + search->text[at] - '0';
		if (at == first || parts[i] > 255 || (search->text[first] == '0' && at - first > 1))
			return start;
	}
	if (!starts_word(search, start) || is_alnum(byte_at(search, at)) ||
		(byte_at(search, at) == '.' && is_digit(byte_at(search, at + 1))) ||
		(byte_at(search, start - 1) == '.' && is_digit(byte_at(search, start - 2))))
		return start;
	if (is_public(parts) && is_address(search, start, at, parts))
		search_add(search, start, at, KIND_IP);
	return at;
}

static bool
is_hex(uint8 byte)
{
	return is_digit(byte) || (uint8) ((byte | 0x20) - 'a') < 6;
}

/* Is the first group, of four digits, outside the ranges of local, multicast and example addresses?
 */
static bool
is_public_ipv6(const Search *search, int32 start)
{
	return !is_one_of(search->text[start], "0fF") &&
		   !is_listed(search, start, start + 8, " 2001:db8 ") &&
		   !is_listed(search, start, start + 9, " 2001:0db8 ");
}

int32
find_ipv6(Search *search, int32 colon)
{
	int32 start = colon - 4;
	int32 at = start;
	int32 end = start;
	int ngroups = 0;
	bool is_shortened = false;

	if (!is_hex(byte_at(search, start)) || !is_hex(byte_at(search, colon - 1)) ||
		!starts_word(search, start))
		return colon;
	while (ngroups < 8 && is_hex(byte_at(search, at)))
	{
		int32 first = at;

		while (at - first < 4 && is_hex(byte_at(search, at)))
			at++;
		if (is_alnum(byte_at(search, at)) || at < colon)
			return colon;
		ngroups++;
		end = at;
		if (!is_shortened && has_at(search, at, "::"))
		{
			is_shortened = true;
			end = at += 2;
		}
		else if (byte_at(search, at++) != ':')
			break;
	}
	/* A slice such as [2000::2] has two groups. Addresses in use start with 2 or 3. */
	if (ngroups >= (is_shortened && is_one_of(search->text[start], "23") ? 3 : 8) &&
		is_public_ipv6(search, start))
		search_add(search, start, end, KIND_IP);
	return end;
}
