/*
 * The pass over a text, and the list of what it found.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/redact/context.h"
#include "operations/redact/recognisers.h"
#include "operations/redact/stops.h"

/* The arrays that hold so many then take some 100 MB. */
#define MAX_SPANS 1000000

/* The offsets before which each recogniser has nothing more to find. */
typedef struct Progress
{
	int32 number;
	int32 ipv6;
	int32 token;
	int32 assignment;
	int32 key;
} Progress;

void
search_add(Search *search, int32 start, int32 end, int32 kind)
{
	if (kind < BUILT_IN_KINDS && !(search->kinds & 1U << kind))
		return;
	if (search->nspans == MAX_SPANS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("text has more than %d private spans", MAX_SPANS),
				errhint("Split it into several rows."));
	if (search->nspans == search->capacity)
	{
		size_t size = (search->capacity = Max(16, 2 * search->capacity)) * sizeof(PrivateSpan);

		search->spans = search->spans ? repalloc(search->spans, size) : palloc(size);
	}
	search->spans[search->nspans++] = (PrivateSpan){start, end, kind};
}

/* Most numbers are short, and a word, a comma or a new line follows them. */
static inline bool
is_plain_number(const Search *search, int32 at)
{
	int32 end = at + 1;

	while (end - at < 7 && is_digit(byte_at(search, end)))
		end++;
	return end - at < 7 && !is_letter(byte_at(search, at - 1)) &&
		   (byte_at(search, end) == ' '
				? is_letter(byte_at(search, end + 1))
				: byte_at(search, end) == ',' || byte_at(search, end) == '\n');
}

static void
at_digits(Search *search, int32 at, Progress *done)
{
	if (at >= done->number && is_letter(byte_at(search, at - 1)))
		done->number = find_iban(search, at);
	if (at >= done->number)
		done->number = find_ipv4(search, at);
	if (at >= done->number)
		done->number = find_card_or_phone(search, at);
}

static void
at_stop(Search *search, int32 at, Progress *done)
{
	switch (search->text[at])
	{
		case '@':
			if (!find_url_login(search, at))
				find_email(search, at, at + 1);
			break;
		case '%':
			if (has_at(search, at, "%40"))
				find_email(search, at, at + 3);
			else if (follows_escape(search, at + 3) && is_digit(byte_at(search, at + 3)))
				at_digits(search, at + 3, done);
			break;
		case ')':
		case ']':
			find_spelled_email(search, at);
			break;
		case ':':
		case '=':
			if (at >= done->ipv6 && search->text[at] == ':')
				done->ipv6 = find_ipv6(search, at);
			if (at >= done->assignment)
				done->assignment = find_assigned_secret(search, at);
			break;
		case 'B':
			if (at >= done->key)
				done->key = find_private_key(search, at - (int32) strlen("-----"));
			break;
		case 'w':
			find_told_password(search, at);
			break;
		default:
			if (!is_plain_number(search, at))
				at_digits(search, at, done);
	}
}

/* Keeps the bits that end a run of 16. Each step doubles the run, and carries into the next block.
 */
static inline uint64
long_runs(uint64 bits, uint64 *carries)
{
#pragma GCC unroll 4
	for (int step = 0; step < 4; step++)
	{
		uint64 carry = carries[step];

		carries[step] = bits >> (STOP_BLOCK - (1 << step));
		bits &= bits << (1 << step) | carry;
	}
	return bits;
}

void
search_built_in(Search *search)
{
	StopFinder find_stops = stop_finder();
	Progress done = {0};
	uint64 carries[4] = {0};

	for (int32 start = 0; start < search->size && search->kinds != 0; start += STOP_BLOCK)
	{
		const char *block = search->text + start;
		char padded[1 + STOP_BLOCK];
		BlockStops found;
		uint64 runs;

		CHECK_FOR_INTERRUPTS();
		if (start == 0 || search->size - start < STOP_BLOCK)
		{
			memset(padded, 0, sizeof(padded));
			padded[0] = (char) byte_at(search, start - 1);
			block = memcpy(padded + 1, block, Min(search->size - start, STOP_BLOCK));
		}
		found = find_stops(block);
		for (; found.stops != 0; found.stops &= found.stops - 1)
			at_stop(search, start + __builtin_ctzll(found.stops), &done);
		runs = long_runs(found.tokens, carries);
		for (runs &= ~(runs << 1); runs != 0; runs &= runs - 1)
			if (start + __builtin_ctzll(runs) >= done.token)
				done.token = find_token(search, start + __builtin_ctzll(runs));
	}
}

static int
compare_spans(const void *left, const void *right)
{
	const PrivateSpan *a = left;
	const PrivateSpan *b = right;

	if (a->start != b->start)
		return a->start - b->start;
	return a->end != b->end ? b->end - a->end : a->kind - b->kind;
}

/* Sorts the spans. Those that overlap become one, of the first one's kind. */
void
search_merge(Search *search)
{
	PrivateSpan *spans = search->spans;
	int32 last = 0;

	if (search->nspans < 2)
		return;
	qsort(spans, search->nspans, sizeof(PrivateSpan), compare_spans);
	for (int32 i = 1; i < search->nspans; i++)
		if (spans[i].start < spans[last].end)
			spans[last].end = Max(spans[last].end, spans[i].end);
		else
			spans[++last] = spans[i];
	search->nspans = last + 1;
}
