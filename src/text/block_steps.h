/*
 * A text as lines with signs and kinds, which the steps of split_lines share.
 */
#ifndef CURATE_BLOCK_STEPS_H
#define CURATE_BLOCK_STEPS_H

#include "text/blocks.h"
#include "text/line_signs.h"

/* Set on a line that an earlier one needs, whatever the two look like. */
#define SIGN_JOINED 0x8000

/* Each search for a terminator that is not there reads the rest of the text. */
#define MOST_UNTERMINATED 8

typedef struct Document
{
	const char *text;
	Line *line;
	int32 count;
	uint16 signs; /* of all its lines together */
} Document;

/* blocks.c. The lines have kinds, but no cuts yet. They last until the next call. */
extern Document read_document(const char *text, size_t size);

/* block_code.c */
extern void find_here_documents(Document *document);
extern bool is_source(const Document *document);
extern void find_code(Document *document);

/* block_speakers.c */
extern bool may_be_signed(const Document *document);
extern void place_resumptions(Document *document);

/* block_regions.c */
extern void find_regions(Document *document);

static inline Stretch
whole_text(const Document *document)
{
	return (Stretch){document->text, document->text + document->line[document->count].start};
}

/* Returns the line that holds a byte, given one that is not after it. */
static inline Line *
line_at(const Document *document, Line *line, const char *at)
{
	while (document->text + line[1].start <= at)
		line++;
	return line;
}

static inline int32
line_size(const Line *line)
{
	return line[1].start - line->start;
}

static inline Stretch
line_text(const Document *document, const Line *line)
{
	return trim_line(document->text + line->start, document->text + line[1].start);
}

static inline bool
has(const Line *line, uint16 signs)
{
	return (line->signs & signs) != 0;
}

/* Does a sentence run on from this line to the next? */
static inline bool
runs_on(const Line *line)
{
	return line->kind != LINE_BLANK && !has(line, SIGN_CLOSES | SIGN_ASKS) &&
		   has(line + 1, SIGN_LOWER);
}

/* Joins the lines from first to last, and gives a kind to those that are prose. */
static inline void
join(Line *first, Line *last, LineKind kind)
{
	for (Line *line = first; line <= last; line++)
	{
		if (line > first)
			line->signs |= SIGN_JOINED;
		if (line->kind == LINE_PROSE)
			line->kind = kind;
	}
}

#endif
