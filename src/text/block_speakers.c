/*
 * Keeping words with their speaker.
 *
 * Nothing tells a speaker's name from a heading, and a name may stand above the words, before them
 * or below them. So speakers are not looked for, but any line that could name one. Dropping the end
 * of a text parts no words from a name above them, so such a line only limits where text may resume
 * after a gap. Names below the words forbid all cuts.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/block_steps.h"

/* How many bytes a name may take, with a title or a date, and how many with a full stop. */
#define LONGEST_LABEL 64
#define LONGEST_NAME 28

/* A label is compared with so many before it, in so many bytes. */
#define RECENT_SIGNATURES 4
#define SHORTEST_FORMULA 7

/* Does this line go on with a wrapped sentence? */
static inline bool
continues(const Document *document, const Line *line)
{
	return line > document->line && line[-1].kind != LINE_BLANK &&
		   line_size(line - 1) >= NARROWEST_WRAP && line_size(line - 1) <= WIDEST_WRAP &&
		   !has(line - 1, SIGN_CLOSES | SIGN_ASKS);
}

/* Could this line be a name, or a heading, and nothing else? */
static inline bool
is_label(const Document *document, const Line *line)
{
	if (line->kind == LINE_BLANK || continues(document, line))
		return false;
	if (has(line, SIGN_CLOSES | SIGN_ASKS))
		return line_size(line) <= LONGEST_NAME;
	return line_size(line) < NARROWEST_WRAP ||
		   (line_size(line) <= WIDEST_WRAP && !has(line + 1, SIGN_LOWER));
}

/* Counts the words after the first that start with a small letter. A name has few. */
static int
small_words(Stretch line)
{
	int count = 0;

	for (const char *at = line.start + 1; at < line.end; at++)
		count += at[-1] == ' ' && is_lower(*at);
	return count;
}

/* Some marks end nothing but a label. Others do so only after a few words. */
static inline bool
may_end_name(Stretch line, const char *at)
{
	Stretch rest = {at, line.end};
	bool early = at > line.start && at - line.start <= LONGEST_NAME;

	switch (*at)
	{
		case ':':
		case '\t':
		case '>':
		case ']':
		case '|':
			return true;
		case '(':
			return early;
		case '.':
			return early && at[1] == ' ';
		case '-':
			return early && at[1] == ' ' && at[-1] == ' ';
		default:
			return starts_with(rest, "\uFF1A") || starts_with(rest, "\u3011") ||
				   (early && (starts_with(rest, "\u2013") || starts_with(rest, "\u2014") ||
							  starts_with(rest, "\u300C")));
	}
}

/* Could this line start with a name: "Ann: So", "ANN So", "Ms Lee (Leeds). So", "<ann> so"? */
static bool
starts_with_label(const Document *document, const Line *line)
{
	Stretch text = line_text(document, line);
	const char *end = text.start + Min(stretch_size(text) - 1, LONGEST_LABEL);

	if (!continues(document, line) &&
		(!has(line, SIGN_OPENS) || *text.start == '*' || *text.start == '#' ||
		 (stretch_size(text) > 2 && is_upper(text.start[1]) && is_upper(text.start[2]))))
		return true;
	for (const char *at = text.start; at < end; at += CHUNK_BYTES)
	{
		for (uint32 marks = read_chunk(text, at, end).marks; marks != 0; marks &= marks - 1)
		{
			const char *mark = at + __builtin_ctz(marks);

			if (may_end_name(text, mark) &&
				small_words((Stretch){text.start, mark}) <= (*mark == '.' ? 0 : 2))
				return true;
		}
	}
	return false;
}

/* Could this sentence say who speaks, as "Ann Lee replied on 3 May." does? */
static bool
may_announce(const Document *document, const Line *line)
{
	Stretch text = line_text(document, line);
	const char *digit = text.start;

	if (stretch_size(text) > LONGEST_LABEL + LONGEST_NAME || continues(document, line))
		return false;
	while (digit < text.end && !is_digit(*digit))
		digit++;
	return (digit < text.end || stretch_size(text) < NARROWEST_WRAP) && small_words(text) <= 5;
}

/* Is this label worded as only a heading or a name is? */
static bool
heads_section(const Document *document, const Line *line)
{
	return !has(line, SIGN_CLOSES | SIGN_ASKS | SIGN_LEADS_ON) &&
		   line_size(line) <= LONGEST_LABEL && !has(line + 1, SIGN_LOWER) &&
		   (*line_text(document, line).start == '#' || !starts_with_label(document, line));
}

static inline bool
may_name_speaker(const Document *document, const Line *line)
{
	return line->kind != LINE_BLANK && !is_label(document, line) &&
		   (starts_with_label(document, line) || may_announce(document, line));
}

/* Marks the headings from a line on, unless most labels take other forms. */
static void
resume_at_headings(const Document *document, Line *first)
{
	Line *end = document->line + document->count;
	bool among_labels = false;
	int32 lead = 0; /* twice the headings, less the other labels */

	for (Line *line = first; line < end; line++)
	{
		bool label;

		if (line->kind == LINE_BLANK)
			continue;
		label = is_label(document, line);
		line->resumes = label && line->cut_before && heads_section(document, line);
		if (label && !among_labels && line->kind != LINE_LIST)
			lead += line->resumes ? 2 : -1;
		among_labels = label;
	}
	for (const Line *line = first; line < end && lead > 0; line++)
	{
		CHECK_FOR_INTERRUPTS();
		lead -= line->kind != LINE_LIST && may_name_speaker(document, line);
	}
	for (Line *line = first; line < end && lead <= 0; line++)
		line->resumes = false;
}

/*
 * Marks the cuts at which text may resume after a gap. Until a line could name a speaker, that is
 * all of them. From then on it is only headings, since those would be the names of any speakers.
 * But if most labels take other forms, those may be the names, and headings parts of speeches.
 */
void
place_resumptions(Document *document)
{
	Line *end = document->line + document->count;
	Line *line = document->line + 1;

	while (!line->cut_before)
		line++;
	for (; line < end && !is_label(document, line) && !may_name_speaker(document, line); line++)
	{
		CHECK_FOR_INTERRUPTS();
		line->resumes = line->cut_before;
	}
	if (line < end)
	{
		resume_at_headings(document, line);
		line->resumes = line->cut_before;
	}
}

/* Do two lines start with the same words or mark, as "Posted by" and a dash do? */
static inline bool
start_alike(Stretch first, Stretch second)
{
	int32 size = is_letter(*first.start) ? SHORTEST_FORMULA : IS_HIGHBIT_SET(*first.start) ? 4 : 2;

	return stretch_size(first) >= size && stretch_size(second) >= size &&
		   *first.start == *second.start && memcmp(first.start, second.start, size) == 0;
}

/* Is this a few words with capitals, perhaps after a dash? */
static bool
looks_like_name(Stretch line)
{
	return stretch_size(line) <= NARROWEST_WRAP && find_mark(line, " ") != NULL &&
		   small_words(line) == 0 && !is_digit(line.end[-1]);
}

/* The labels of a text that follow its paragraphs. */
typedef struct Signatures
{
	Stretch latest[RECENT_SIGNATURES];
	int32 labels; /* wherever they stand */
	int32 count;
	int32 alike;	/* those that start as one of the latest does */
	int32 attached; /* those that lie nearer to the paragraph above than to the one below */
	int32 names;	/* those worded as names, with a paragraph or the end beside them */
} Signatures;

static void
note_label(Signatures *found, const Document *document, const Line *previous, const Line *line)
{
	Stretch text = line_text(document, line);
	bool follows_words = has(previous, SIGN_CLOSES | SIGN_ASKS) ||
						 line_size(previous) > LONGEST_LABEL || !is_label(document, previous);
	bool alike = false;

	if (*text.start == '#' ||
		(line->kind != LINE_PROSE && (line[1].kind == line->kind || line[-1].kind == line->kind)))
		return;
	/* The lines of a list start alike too, but nothing lies between them. */
	if (!has(previous, SIGN_ITEM) && !start_alike(line_text(document, previous), text))
	{
		for (int32 i = 0; i < Min(found->labels, RECENT_SIGNATURES); i++)
			alike |= start_alike(found->latest[i], text);
	}
	if (alike || follows_words || has(line, SIGN_OPENS))
		found->latest[found->labels++ % RECENT_SIGNATURES] = text;
	if (alike || (follows_words && !has(line, SIGN_CLOSES | SIGN_ASKS)))
	{
		found->count++;
		found->alike += alike;
		found->attached += previous == line - 1 && line[1].kind == LINE_BLANK;
	}
	if (follows_words || line[1].cut_before || line_size(line + 1) > LONGEST_LABEL)
		found->names += looks_like_name(text);
}

/* Could names stand below their words? Many labels then show it, or the text ends with one. */
bool
may_be_signed(const Document *document)
{
	const Line *previous = NULL;
	Signatures found = {0};

	for (const Line *line = document->line; line < document->line + document->count; line++)
	{
		CHECK_FOR_INTERRUPTS();
		if (line->kind == LINE_BLANK || line->kind == LINE_FENCED || line->kind == LINE_CODE)
			continue;
		if (previous != NULL && line_size(line) <= LONGEST_LABEL + LONGEST_NAME &&
			!has(line, SIGN_LEADS_ON) && is_label(document, line))
			note_label(&found, document, previous, line);
		previous = line;
	}
	if ((found.alike > 0 && found.alike * 2 >= found.count - 1) ||
		(found.attached > 1 && found.attached * 2 > found.count))
		return true;
	return found.names > 1 && found.names * 2 >= found.count &&
		   !has(previous, SIGN_CLOSES | SIGN_ASKS) &&
		   looks_like_name(line_text(document, previous));
}
