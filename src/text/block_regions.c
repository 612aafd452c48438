/*
 * Regions between a pair of marks, which may stand anywhere in their lines and may nest:
 * [tag] and [/tag], <tag> and </tag>, \begin{name} and \end{name}, $$ and $$, and the like.
 *
 * A mark counts only with its partner, since "[edit]" and "<name>" are common in prose.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/block_steps.h"

/* How many marks may wait for their partners. Beyond that the oldest is forgotten. */
#define MOST_OPEN 64

#define LONGEST_NAME 32

/* "$$" also means money, so two like marks that are more lines apart than this are no pair. */
#define LONGEST_FORMULA 40

typedef struct Notation
{
	const char *opener;
	const char *closer;
	const char *after_name; /* what may follow a name; NULL if the marks have none */
} Notation;

typedef struct Opening
{
	Stretch name;
	Line *line;
	bool starts_line;
} Opening;

/* Reads the name that follows a mark. Returns false if that makes it no mark. */
static bool
read_name(const Notation *notation, Stretch rest, Stretch *name)
{
	*name = (Stretch){rest.start, rest.start};
	if (notation->after_name == NULL)
		return true;
	while (name->end < rest.end && stretch_size(*name) < LONGEST_NAME &&
		   (is_name(*name->end) || *name->end == '-' || *name->end == ':' || *name->end == '*'))
		name->end++;
	return name->end > name->start && is_letter(*name->start) &&
		   strchr(notation->after_name, name->end < rest.end ? *name->end : '\n') != NULL;
}

/* Returns the index of the innermost opening with a name, or -1. */
static int
find_opening(const Opening *open, int count, Stretch name)
{
	while (--count >= 0)
	{
		if (stretch_size(open[count].name) == stretch_size(name) &&
			pg_strncasecmp(open[count].name.start, name.start, stretch_size(name)) == 0)
			break;
	}
	return count;
}

static void
find_pairs(Document *document, const Notation *notation)
{
	char initial[] = {*notation->opener, '\0'};
	bool alike = strcmp(notation->opener, notation->closer) == 0;
	Stretch rest = whole_text(document);
	Line *line = document->line;
	const char *line_start = line_text(document, line).start;
	Opening open[MOST_OPEN];
	int count = 0;

	while ((rest.start = find_mark(rest, initial)) != NULL)
	{
		const char *at = rest.start;
		bool closes;
		Stretch name;

		CHECK_FOR_INTERRUPTS();
		if (at >= document->text + line[1].start)
		{
			line = line_at(document, line, at);
			line_start = line_text(document, line).start;
		}
		if (alike && count > 0 && line - open[0].line > LONGEST_FORMULA)
			count = 0;
		closes = starts_with(rest, notation->closer) && (!alike || count > 0);
		if (!closes && !starts_with(rest, notation->opener))
		{
			rest.start++;
			continue;
		}
		rest.start += strlen(closes ? notation->closer : notation->opener);
		if (!read_name(notation, rest, &name))
			continue;
		if (closes)
		{
			int index = find_opening(open, count, name);

			/* A pair within a sentence leaves it prose. */
			if (index >= 0 && (open[index].line < line || open[index].starts_line))
				join(open[index].line, line, LINE_FENCED);
			else if (at == line_start)
				join(line, line, LINE_FENCED);
			/* A closer such as ":::" introduces nothing. */
			if (at == line_start && line_size(line) <= LONGEST_NAME)
				line->signs &= ~SIGN_LEADS_ON;
			count = index >= 0 ? index : count;
			continue;
		}
		if (count == MOST_OPEN)
			memmove(open, open + 1, --count * sizeof(Opening));
		open[count++] = (Opening){name, line, at == line_start};
	}
}

void
find_regions(Document *document)
{
	static const Notation notations[] = {{"[", "[/", "]= "},
										 {"<", "</", "> \t\r\n"},
										 {"\\begin{", "\\end{", "}"},
										 {"\\[", "\\]", NULL},
										 {"$$", "$$", NULL},
										 {":::", ":::", NULL},
										 {"#+BEGIN_", "#+END_", " \r\n"},
										 {"#+begin_", "#+end_", " \r\n"},
										 {"-----BEGIN ", "-----END ", " \r\n"}};

	for (size_t i = 0; i < lengthof(notations); i++)
	{
		if (find_mark(whole_text(document), notations[i].closer) != NULL)
			find_pairs(document, &notations[i]);
	}
}
