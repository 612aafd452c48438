/*
 * Secrets: tokens with their issuer's prefix, private keys, and values given as passwords or keys.
 * A string is never taken for a secret just because it looks random, as hashes and ids do too.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/recognisers.h"

#define MIN_TOKEN 20
#define MIN_KEY 16
#define MIN_PASSWORD 6
#define MAX_VALUE 512

static const char *const token_prefixes[] = {
	"ghp_",		"gho_",		"ghu_",	  "ghs_",	 "ghr_",	 "github_pat_", "glpat-",
	"xoxb-",	"xoxp-",	"xoxa-",  "xoxs-",	 "xapp-",	 "sk-",			"sk_live_",
	"sk_test_", "rk_live_", "whsec_", "hf_",	 "npm_",	 "pypi-",		"AIza",
	"GOCSPX-",	"gsk_",		"shpat_", "dop_v1_", "dckr_pat_"};

static const char *const password_words =
	" password passwd pwd pw pass passphrase passwort pgpassword ";
static const char *const key_words = " secret token apikey authtoken credentials ";
static const char *const key_qualifiers =
	" api secret access private auth account app client consumer license encryption signing master"
	" subscription ";

/* What a value is made of. */
typedef struct Makeup
{
	int32 digits;
	int32 letters;
	int32 symbols; /* other than those in names and paths */
	int32 changes; /* between digits, capitals and small letters */
} Makeup;

static Makeup
makeup_of(const Search *search, int32 start, int32 end)
{
	Makeup makeup = {0};
	int previous = 0;

	for (int32 at = start; at < end; at++)
	{
		uint8 byte = search->text[at];
		int class = is_digit(byte) + 2 * is_lower(byte) + 3 * is_upper(byte);

		makeup.digits += class == 1;
		makeup.letters += class > 1;
		makeup.symbols += is_one_of(byte, "!@#$%^&*?");
		/* A capital that starts a word is no sign of chance. */
		makeup.changes +=
			class != 0 && previous != 0 && class != previous && !(previous == 3 && class == 2);
		previous = class;
	}
	return makeup;
}

static bool
looks_random(const Search *search, int32 start, int32 end)
{
	Makeup makeup = makeup_of(search, start, end);

	return makeup.changes * (makeup.digits > 0 ? 9 : 5) >= end - start;
}

/* Programs mostly give a variable, a template or a word such as "changeme" in a password's place.
 */
static bool
looks_like_password(const Search *search, int32 start, int32 end, bool is_literal)
{
	Makeup makeup = makeup_of(search, start, end);

	if (end - start < MIN_PASSWORD || is_one_of(search->text[start], "$%<{[*/\\:&@#"))
		return false;
	for (int32 at = start; at < end; at++)
		if (is_one_of(search->text[at], is_literal ? "{<\\" : "{<\\([._"))
			return false;
	if (!is_literal && is_listed(search, start, end - 1, password_words))
		return false;
	return makeup.digits > 0 || (makeup.letters > 0 && makeup.symbols > 0 && is_literal) ||
		   (end - start >= 10 && looks_random(search, start, end) && is_literal);
}

static bool
in_token(uint8 byte)
{
	return is_alnum(byte) || byte == '_' || byte == '-';
}

static int32
token_end(const Search *search, int32 at, const char *also)
{
	while (in_token(byte_at(search, at)) || is_one_of(byte_at(search, at), also))
		at++;
	return at;
}

/* Could it be hexadecimal or Base64, with parts joined by dots or dashes? */
static bool
is_plain_key(const Search *search, int32 start, int32 end)
{
	while (start < end &&
		   (in_token(search->text[start]) || is_one_of(search->text[start], "+/=.~")))
		start++;
	return start == end;
}

/* The end of a value without quotation marks, less the punctuation of its sentence. */
static int32
bare_value_end(const Search *search, int32 start)
{
	int32 end = start;

	while (end - start < MAX_VALUE && byte_at(search, end) > ' ' && byte_at(search, end) < 0x7F &&
		   !is_one_of(search->text[end], "\"'`,;&<>)]}\\"))
		end++;
	return end - (end > start && is_one_of(search->text[end - 1], ".:"));
}

static bool
is_aws_key(const Search *search, int32 start, int32 end)
{
	if (end - start != 20 || !(has_at(search, start, "AKIA") || has_at(search, start, "ASIA")))
		return false;
	while (start < end && (is_upper(search->text[start]) || is_digit(search->text[start])))
		start++;
	return start == end;
}

/* Returns the end of the secret that starts with this long word, or 0. */
static int32
issued_token_end(const Search *search, int32 start, int32 end)
{
	if (is_aws_key(search, start, end))
		return end;
	/* A JSON web token, or one of SendGrid's or Google's, goes on after dots. */
	if ((has_at(search, start, "eyJ") && has_at(search, end, ".eyJ")) ||
		has_at(search, start - 3, "SG.") || has_at(search, start - 5, "ya29."))
	{
		for (int i = 0; i < 2 && byte_at(search, end) == '.' && in_token(byte_at(search, end + 1));
			 i++)
			end = token_end(search, end + 1, "");
		return looks_random(search, start, end) ? end : 0;
	}
	for (size_t i = 0; i < lengthof(token_prefixes); i++)
		if (has_at(search, start, token_prefixes[i]))
			return looks_random(search, start, end) ? end : 0;
	return 0;
}

/* Finds what follows "password is", from the w. */
void
find_told_password(Search *search, int32 w)
{
	int32 start = w + (int32) strlen("word is ");
	int32 end;
	bool is_quoted;

	if (!has_at(search, w - 3, "assword is "))
		return;
	is_quoted = is_one_of(byte_at(search, start), "\"'`");
	start += is_quoted;
	end = bare_value_end(search, start);
	/* Not "base64-encoded". */
	if (looks_like_password(search, start, end, is_quoted) &&
		(is_quoted || memchr(search->text + start, '-', end - start) == NULL))
		search_add(search, start, end, KIND_SECRET);
}

/* Looks at the long word around an offset. */
int32
find_token(Search *search, int32 inside)
{
	int32 start = inside;
	int32 end = token_end(search, inside, "");
	int32 secret_end = 0;

	while (in_token(byte_at(search, start - 1)) && !follows_escape(search, start))
		start--;
	if (end - start >= MIN_TOKEN)
		secret_end = issued_token_end(search, start, end);
	if (secret_end == 0 &&
		(has_at(search, start - 6, "earer ") || has_at(search, start - 8, ": Basic ")))
	{
		end = token_end(search, end, "+/=.");
		end -= search->text[end - 1] == '.';
		secret_end = looks_random(search, start, end) ? end : 0;
	}
	if (secret_end > 0)
		search_add(search, start, secret_end, KIND_SECRET);
	return Max(end, secret_end);
}

/* Takes what stands between the two lines of dashes, or as much of a key as there is. */
int32
find_private_key(Search *search, int32 dash)
{
	int32 at = dash + (int32) strlen("-----BEGIN ");
	int32 start = 0;
	int32 end = 0;

	if (!has_at(search, dash, "-----BEGIN "))
		return dash;
	while (at < dash + 32 && !has_at(search, at, "PRIVATE KEY"))
		at++;
	if (at == dash + 32)
		return dash;
	/* Headers, quotation marks and escapes may come between the lines of Base64. */
	while (at < search->size && at - Max(end, dash) < 160 && !has_at(search, at, "-----END"))
	{
		int32 first = at;

		while (is_alnum(byte_at(search, at)) || is_one_of(byte_at(search, at), "+/="))
			at++;
		if (at - first >= 32 || (at > first + 1 && end > 0 && search->text[at - 1] == '='))
		{
			start = start ? start : first + follows_escape(search, first + 1);
			end = at;
		}
		else if (at > first + 1 && end > 0 && first - end <= 2 &&
				 is_one_of(byte_at(search, at), "\r\n\\"))
			end = at;
		at += at == first;
	}
	if (end > 0)
		search_add(search, start, end, KIND_SECRET);
	return at;
}

/* Spares most signs the lists of words, by the last two letters that those have. */
static bool
may_end_secret_name(const Search *search, int32 sign)
{
	int32 last = sign - 1;

	while (sign - last < 4 && !is_letter(byte_at(search, last)))
		last--;
	for (const char *pair = "rdwdpwsssertetenlsey"; *pair != '\0'; pair += 2)
		if ((byte_at(search, last - 1) | 0x20) == pair[0] &&
			(byte_at(search, last) | 0x20) == pair[1])
			return true;
	return false;
}

/* Looks at the name before a colon or an equals sign, and then at the value after it. */
int32
find_assigned_secret(Search *search, int32 sign)
{
	int32 start = sign + 1 + (byte_at(search, sign + 1) == '>');
	NearWords near;
	bool is_password;
	uint8 quote;
	int32 end;

	if (!may_end_secret_name(search, sign))
		return sign;
	words_before(search, sign, 4, &near);
	is_password = any_listed(&near, 1, password_words);
	if (!is_password && !any_listed(&near, 1, key_words))
	{
		if (!any_listed(&near, 1, " key "))
			return sign;
		words_before(search, sign, 8, &near);
		if (!any_listed(&near, 2, key_qualifiers))
			return sign;
	}
	while (start < sign + 32 && is_one_of(byte_at(search, start), " \t"))
		start++;
	quote = is_one_of(byte_at(search, start), "\"'`") ? search->text[start++] : 0;
	end = quote ? start : bare_value_end(search, start);
	while (quote && end - start < MAX_VALUE && byte_at(search, end) > ' ' &&
		   byte_at(search, end) != quote)
		end++;
	if (quote && byte_at(search, end) != quote)
		return end;
	if (is_password ? looks_like_password(search, start, end, quote != 0)
					: end - start >= MIN_KEY && is_plain_key(search, start, end) &&
						  looks_random(search, start, end))
		search_add(search, start, end, KIND_SECRET);
	return end;
}

/* Does a path follow the host that starts here, and its port if it has one? */
static bool
has_path(const Search *search, int32 host)
{
	int32 at = host;

	while (at - host < 256 &&
		   (is_alnum(byte_at(search, at)) || is_one_of(byte_at(search, at), ".-:")))
		at++;
	return byte_at(search, at) == '/' &&
		   (is_alnum(byte_at(search, at + 1)) || is_one_of(byte_at(search, at + 1), "~_<{$"));
}

/* Is this the at sign of scheme://user:password@host, with or without the password? */
bool
find_url_login(Search *search, int32 sign)
{
	int32 colon = 0;
	int32 at = sign - 1;
	int32 scheme;

	for (; sign - at < 128 && byte_at(search, at) > ' ' && !is_one_of(search->text[at], "/\"<>,?");
		 at--)
		if (search->text[at] == ':')
			colon = at;
	if (!has_at(search, at - 2, "://"))
		return false;
	/* A manual marks the optional part with brackets: user[:word]@host. */
	if (colon > 0 && sign - colon > 3 && search->text[colon - 1] != '[' &&
		!is_one_of(search->text[colon + 1], "$%{[*") &&
		!is_listed(search, colon + 1, sign, password_words) &&
		!is_listed(search, colon + 1, sign, key_words))
		search_add(search, colon + 1, sign, KIND_SECRET);
	if (colon > 0)
		return true;
	/* Some sites take an e-mail address for a name, and some links lack their "mailto". */
	scheme = has_at(search, at - 6, "http")	   ? at - 6
			 : has_at(search, at - 7, "https") ? at - 7
											   : -1;
	if (scheme >= 0 && byte_at(search, scheme - 1) != '+' && !has_path(search, sign + 1))
		return false;
	/* A token may stand in place of the name. */
	if (sign - (at + 1) >= MIN_KEY && is_plain_key(search, at + 1, sign) &&
		looks_random(search, at + 1, sign))
		search_add(search, at + 1, sign, KIND_SECRET);
	return true;
}
