/*
 * What the common lines of one page show, and which of them go.
 *
 * A page's body runs from its first own row to its last. The common rows above it are its head,
 * and those below it its foot.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/dedup_lines/page.h"

/* Fewer links in a row than this may be a title and its subtitle, or a name and a rank. */
#define SHORTEST_MENU 3

/* Furniture may have this many bytes of own text beyond it, such as a title or an address. */
#define MARGIN 120

/* A page that shares this many bytes of sentences, and has few others, is a copy of another. */
#define SHORTEST_COPY 200
#define COPY_RATIO 3

/* A paragraph under a heading has this many bytes, and a page in sections has this many of them. */
#define SHORTEST_PARAGRAPH 60
#define FEWEST_SECTIONS 2

typedef struct Page
{
	const Row *rows;
	const int32 *places;
	int32 count;
	uint16 own_traits; /* rows with any of these are its own, even if they are common */
	int32 body;		   /* the first row of its body, or count if it has none */
	int32 foot;
} Page;

static inline bool
is_own(const Page *page, int32 i)
{
	const Row *row = &page->rows[i];

	return is_any(row, page->own_traits) || (page->places[i] < 0 && !is_any(row, ROW_WORDLESS));
}

static void
find_body(Page *page)
{
	for (page->body = 0; page->body < page->count && !is_own(page, page->body);)
		page->body++;
	for (page->foot = page->count; page->foot > page->body && !is_own(page, page->foot - 1);)
		page->foot--;
}

static bool
is_copy(const Page *page)
{
	int64 own = 0;
	int64 shared = 0;

	for (int32 i = 0; i < page->count; i++)
	{
		if (is_own(page, i))
			own += page->rows[i].size;
		else if (is_any(&page->rows[i], ROW_SENTENCE))
			shared += page->rows[i].size;
	}
	return page->body == page->count || (shared >= SHORTEST_COPY && shared > COPY_RATIO * own);
}

/* Is this row in a list or a table of the page's own? */
static bool
is_listed(const Page *page, int32 i)
{
	const Row *row = &page->rows[i];

	return is_any(row, ROW_LISTED) &&
		   ((i > 0 && is_own(page, i - 1) && is_any(row - 1, ROW_LISTED)) ||
			(i + 1 < page->count && is_own(page, i + 1) && is_any(row + 1, ROW_LISTED)));
}

/* Does this row answer or complete the one before it, or take its turn after it? */
static bool
responds(const Page *page, int32 i)
{
	const Row *row = &page->rows[i];

	return i > 0 && (is_any(row - 1, ROW_LEADS_ON) ||
					 (is_any(row, ROW_NAMED) && is_any(row - 1, ROW_NAMED)) ||
					 (is_any(row, ROW_NAMED) && is_any(page->rows, ROW_NAMED)));
}

/* Marks the menus among some common rows: links in a row that nothing of the page's introduces. */
static void
mark_menus(const Page *page, int32 first, int32 end, bool *votes)
{
	for (int32 start = first, i = first; i <= end; i++)
	{
		if (i < end && is_any(&page->rows[i], ROW_LINK))
			continue;
		if (i - start >= SHORTEST_MENU && !responds(page, start) && !is_listed(page, start) &&
			!is_listed(page, i - 1))
			memset(votes + start, true, i - start);
		start = i + 1;
	}
}

/* Marks the menus in one line and the notices near one end of a page. */
static void
mark_furniture(const Page *page, int32 from, int step, bool *votes)
{
	int64 own = 0;

	for (int32 i = from; i >= 0 && i < page->count && own <= MARGIN; i += step)
	{
		if (is_own(page, i))
			own += page->rows[i].size;
		else if (is_any(&page->rows[i], ROW_FURNITURE) && !is_listed(page, i))
			votes[i] = true;
	}
}

/*
 * What stands right above the body may be its title, its speaker or its instruction. So only menus
 * count, with the sentences above them, and a phrase that a title follows.
 */
static void
mark_head(const Page *page, bool *votes)
{
	bool above_menu = false;

	mark_menus(page, 0, page->body, votes);
	if (page->body > 0 && is_any(page->rows, ROW_PHRASE) &&
		!is_any(page->rows + 1, ROW_SENTENCE | ROW_LEADS_ON | ROW_NAMED))
		votes[0] = true;
	for (int32 i = page->body - 1; i >= 0; i--)
		votes[i] = above_menu |= votes[i];
}

/* Could this row be a speaker's name, and the next one the speaker's words? */
static bool
starts_turn(const Page *page, int32 i)
{
	const Row *row = &page->rows[i];

	return i + 1 < page->count && !is_any(row, ROW_SENTENCE | ROW_WORDLESS | ROW_FURNITURE) &&
		   is_any(row + 1, ROW_SENTENCE);
}

/*
 * Does this row start a turn, as it did further up, before words of the page's own? Its numbers may
 * be times.
 */
static bool
speaks_again(const Page *page, int32 i)
{
	if (!starts_turn(page, i))
		return false;
	for (int32 j = 0; j < i; j++)
	{
		if (((page->rows[j].hash ^ page->rows[i].hash) & ~NUMBER_BITS) == 0 &&
			starts_turn(page, j) && is_own(page, j + 1))
			return true;
	}
	return false;
}

/* Many talks close with the same words. Those turns belong to the body. */
static void
pass_closing_turns(Page *page)
{
	int32 i = speaks_again(page, page->foot - 1) ? page->foot - 1 : page->foot;

	if (!speaks_again(page, i))
		return;
	for (; starts_turn(page, i); i += 2)
		page->foot = i + 2;
}

static bool
is_prose(const Row *row)
{
	return is_any(row, ROW_SENTENCE | ROW_LEADS_ON) && !is_any(row, ROW_FURNITURE);
}

/* Is this row a heading with a paragraph under it? */
static bool
starts_section(const Page *page, int32 i)
{
	const Row *row = &page->rows[i];

	return i + 1 < page->count && is_any(row, ROW_LINK | ROW_MARKED) && is_prose(row + 1) &&
		   row[1].size >= SHORTEST_PARAGRAPH;
}

/*
 * A page that is written in sections may end in some that others have too, as the pages of a manual
 * do that describe the same options. Those belong to the body.
 */
static void
pass_closing_sections(Page *page)
{
	int32 own = 0;
	bool in_section =
		is_any(&page->rows[page->foot - 1], ROW_MARKED) && starts_section(page, page->foot - 1);

	for (int32 i = 0; i + 1 < page->foot; i++)
		own += starts_section(page, i) && is_own(page, i + 1);
	if (own < FEWEST_SECTIONS)
		return;
	for (int32 i = page->foot; i < page->count; i++)
	{
		if (starts_section(page, i))
			in_section = true;
		else if (!is_prose(&page->rows[i]) && !is_any(&page->rows[i], ROW_LISTED))
			break;
		if (in_section)
			page->foot = i + 1;
	}
}

/* Could this row start a footer? */
static bool
starts_footer(const Page *page, int32 i, const bool *votes)
{
	const Row *row = &page->rows[i];

	return votes[i] || (is_any(row, ROW_LONG) && !is_any(row, ROW_LEADS_ON) && !responds(page, i));
}

/*
 * Below the body, any long row counts, and so does what goes on from it. But one long row above
 * short ones may be an instruction and its answer.
 */
static void
mark_foot(const Page *page, bool *votes)
{
	int32 starts = 0;

	mark_menus(page, page->foot, page->count, votes);
	for (int32 i = page->foot; i < page->count; i++)
		starts += starts_footer(page, i, votes);
	if (is_listed(page, page->foot) || (starts < 2 && !starts_footer(page, page->count - 1, votes)))
		return;
	for (int32 i = page->foot; i < page->count; i++)
		votes[i] =
			starts_footer(page, i, votes) || (i > page->foot && votes[i - 1] && !responds(page, i));
}

void
cast_votes(Outline outline, const int32 *places, int64 *balances)
{
	Page page = {outline.rows, places, outline.count, ROW_FIXED};
	bool *votes = palloc0(outline.count);

	find_body(&page);
	if (!is_copy(&page))
	{
		mark_furniture(&page, 0, 1, votes);
		mark_furniture(&page, page.count - 1, -1, votes);
		mark_head(&page, votes);
		pass_closing_turns(&page);
		pass_closing_sections(&page);
		if (page.foot < page.count)
			mark_foot(&page, votes);
	}
	for (int32 i = 0; i < outline.count; i++)
	{
		if (places[i] >= 0 && !is_any(&outline.rows[i], ROW_FIXED))
			balances[places[i]] += votes[i] ? 1 : -1;
	}
	pfree(votes);
}

/* Takes the rows of a head or a foot from its first line of boilerplate to its last. */
static void
take_span(const Page *page, int32 first, int32 end, const bool *boilerplate, bool *goes)
{
	while (first < end && (page->places[first] < 0 || !boilerplate[page->places[first]]))
		first++;
	while (first < end && (page->places[end - 1] < 0 || !boilerplate[page->places[end - 1]]))
		end--;
	memset(goes + first, true, end - first);
}

static inline bool
is_boilerplate(const Page *page, int32 i, const bool *boilerplate)
{
	return i >= 0 && i < page->count && page->places[i] >= 0 && boilerplate[page->places[i]];
}

/* Within the body, a short line of boilerplate by itself may be this page's heading. */
static bool
goes_from_body(const Page *page, int32 i, const bool *boilerplate)
{
	const Row *row = &page->rows[i];

	return is_boilerplate(page, i, boilerplate) &&
		   (page->body == page->count ||
			(!is_any(row, ROW_FIXED) && ((is_any(row, ROW_LONG) && !is_any(row, ROW_LINK)) ||
										 is_boilerplate(page, i - 1, boilerplate) ||
										 is_boilerplate(page, i + 1, boilerplate))));
}

/* Turns rows into lines. A paragraph that goes whole takes the blank lines after it along. */
static Trimming
trimming_of(Outline outline, const bool *goes)
{
	Trimming trimming = {
		palloc_extended((2 * (size_t) outline.count + 1) * sizeof(int32), MCXT_ALLOC_HUGE)};
	bool paragraph_left = false;
	int64 line = 1;

	for (int32 i = 0; i < outline.count; i++)
	{
		const Row *row = &outline.rows[i];
		int64 start = line;

		line += row->lines + row->blanks;
		wire_check(line <= PG_INT32_MAX);
		trimming.lines_in += row->lines;
		trimming.lines_out += goes[i] ? 0 : row->lines;
		paragraph_left |= !goes[i] && row->lines > 0;
		if (goes[i] && row->lines > 0)
		{
			if (trimming.nbounds > 0 && trimming.bounds[trimming.nbounds - 1] == start)
				trimming.nbounds--;
			else
				trimming.bounds[trimming.nbounds++] = (int32) start;
			trimming.bounds[trimming.nbounds++] =
				(int32) (paragraph_left ? start + row->lines : line);
		}
		paragraph_left &= row->blanks == 0;
	}
	return trimming;
}

Trimming
trim_page(Outline outline, const int32 *places, const bool *boilerplate)
{
	Page page = {outline.rows, places, outline.count};
	bool *goes = palloc(outline.count);

	find_body(&page);
	for (int32 i = 0; i < page.count; i++)
		goes[i] = goes_from_body(&page, i, boilerplate);
	if (page.body < page.count)
	{
		take_span(&page, 0, page.body, boilerplate, goes);
		take_span(&page, page.foot, page.count, boilerplate, goes);
	}
	return trimming_of(outline, goes);
}
