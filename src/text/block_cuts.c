/*
 * Where a text may be cut, given the kinds of its lines.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/block_steps.h"

/* Fewer short lines than this are a title and its subtitle. */
#define SHORTEST_MENU 3

/* What a text's lines add up to. */
typedef struct Layout
{
	int32 wrapped;	  /* lines whose sentence goes on in the next */
	int32 paragraphs; /* lines too long to have been wrapped */
	int64 code_bytes;
	int64 other_bytes;
} Layout;

static inline bool
is_wrapped(const Line *line)
{
	return runs_on(line) && line_size(line) <= WIDEST_WRAP;
}

static Layout
read_layout(const Document *document)
{
	Layout layout = {0};

	for (const Line *line = document->line; line < document->line + document->count; line++)
	{
		int32 size = line_size(line);

		if (line->kind == LINE_CODE)
			layout.code_bytes += size;
		else if (line->kind != LINE_FENCED && !has(line, SIGN_COMMENT))
		{
			layout.other_bytes += size;
			layout.wrapped += size >= NARROWEST_WRAP && is_wrapped(line);
			layout.paragraphs += size > WIDEST_WRAP;
		}
	}
	return layout;
}

static bool
has_equation(const Document *document, const Line *line)
{
	return memchr(document->text + line->start, '=', line_size(line)) != NULL;
}

/* May a cut fall between a line and the last one before it that is not blank? */
static bool
may_cut(const Document *document, const Line *previous, const Line *line, bool wrapped)
{
	bool apart = line - previous > 1;

	if (has(line, SIGN_JOINED | SIGN_ANSWER))
		return false;
	if (!has(line, SIGN_OPENS | SIGN_QUESTION) &&
		!(has(previous, SIGN_CLOSES) && line_size(previous) > WIDEST_WRAP))
		return false;
	/* Code, tables and lists stay with the words that introduce them. */
	if (line->kind != LINE_PROSE && line->kind != LINE_EXERCISE)
		return false;
	if (has(previous, SIGN_ASKS | SIGN_LEADS_ON) ||
		(has(previous, SIGN_ANSWER) && !has(previous, SIGN_CLOSES) && !has(line, SIGN_QUESTION)))
		return false;
	/* What is no longer indented has left the list. */
	if (previous->kind == LINE_LIST && has(previous, SIGN_INDENTED))
		return true;
	if (previous->kind != LINE_PROSE)
		return apart || has(line, SIGN_QUESTION) ||
			   (has(previous, SIGN_CLOSES) && line_size(line) > WIDEST_WRAP);
	if (has(previous, SIGN_COMMENT) && has(line, SIGN_COMMENT))
		return false;
	/* The steps of a calculation are sentences too. */
	if (!apart && (has_equation(document, previous) || has_equation(document, line)))
		return false;
	/* A short line that ends no statement is a heading, or part of a wrapped sentence. */
	if (!has(previous, SIGN_CLOSES))
		return line_size(previous) > WIDEST_WRAP &&
			   (apart || line_size(previous) > 3 * WIDEST_WRAP);
	/* In a wrapped paragraph, a line ends with a sentence only by chance. */
	return apart || line_size(previous) > WIDEST_WRAP ||
		   !(wrapped || is_wrapped(line) ||
			 (previous > document->line && is_wrapped(previous - 1)));
}

/* Is this the heading of a paragraph? It ends a menu above it, though that ends no statement. */
static bool
is_heading(const Line *line)
{
	const Line *next = line + 1 + (line[1].kind == LINE_BLANK && !line[1].cut_before);

	return line->kind == LINE_PROSE && line[-1].kind == LINE_BLANK &&
		   (line->signs & ~SIGN_COMMENT) == SIGN_OPENS && next->kind == LINE_PROSE &&
		   line_size(next) > WIDEST_WRAP;
}

static void
place_cuts(Document *document, bool wrapped)
{
	const Line *previous = NULL;
	int32 block_lines = 0;

	for (Line *line = document->line; line < document->line + document->count; line++)
	{
		if (line->kind == LINE_BLANK)
			continue;
		if (previous != NULL)
			line->cut_before =
				may_cut(document, previous, line, wrapped) ||
				(block_lines >= SHORTEST_MENU &&
				 !has(previous, SIGN_ASKS | SIGN_LEADS_ON | SIGN_ANSWER) && is_heading(line));
		block_lines = line->cut_before ? 1 : block_lines + 1;
		previous = line;
	}
}

Lines
split_lines(const char *text, size_t size)
{
	Document document = read_document(text, size);
	Layout layout = read_layout(&document);

	/* Where a third of a text is code, what looks like a sentence may be a statement. */
	if (document.count < 2 || 2 * layout.code_bytes > layout.other_bytes ||
		may_be_signed(&document))
		return (Lines){document.line, document.count};
	place_cuts(&document, layout.wrapped > layout.paragraphs);
	place_resumptions(&document);
	return (Lines){document.line, document.count};
}
