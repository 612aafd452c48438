/*
 * What in a text is not prose.
 *
 * One walk over the text finds the lines, their signs and the fences. Each later step walks over
 * the lines, or searches for a rare mark, and gives a kind to some lines that are still prose.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/block_steps.h"
#include "text/scratch.h"

/* How many paragraphs may lie between two numbered items of one list. */
#define MOST_BETWEEN_ITEMS 2

/* How many lines a question may take before the label of its answer. */
#define LONGEST_QUESTION 12

/* How many lines a problem and its solution may take. */
#define LONGEST_SOLUTION 100

/* How many bytes a step of a calculation may take. */
#define LONGEST_STEP 400

/* Lines whose end is marked, whatever they hold. */
typedef struct Enclosure
{
	const char *closer; /* NULL outside one */
	LineKind kind;
	int32 fence_size; /* for ``` and ~~~, which only as long a fence closes */
} Enclosure;

static Scratch line_space;

const char *
line_kind_name(LineKind kind)
{
	static const char *const names[] = {"blank", "prose",  "list",	  "table",
										"code",	 "fenced", "exercise"};

	return names[kind];
}

static int32
count_in(Stretch line, const char *mark)
{
	int32 count = 0;

	for (; (line.start = find_mark(line, mark)) != NULL; line.start += strlen(mark))
		count++;
	return count;
}

static int32
fence_size(Stretch line)
{
	const char *at = line.start;

	while (at < line.end && *at == *line.start)
		at++;
	return (int32) (at - line.start);
}

/* Finds the enclosure that a line opens and does not close. */
static Enclosure
opened_by(Stretch line, uint16 signs)
{
	if (starts_with(line, "```") || starts_with(line, "~~~"))
	{
		int32 size = fence_size(line);

		/* More tildes than four underline a heading. */
		if (memchr(line.start + size, *line.start, stretch_size(line) - size) == NULL &&
			(*line.start == '`' || size <= 4))
			return (Enclosure){*line.start == '`' ? "```" : "~~~", LINE_FENCED, size};
	}
	if (starts_with(line, "$$") && (stretch_size(line) == 2 || signs & SIGN_CODE) &&
		!ends_with(line, ";") && count_in(line, "$$") == 1)
		return (Enclosure){"$$", LINE_FENCED};
	if (starts_with(line, "\\[") && count_in(line, "\\]") == 0)
		return (Enclosure){"\\]", LINE_FENCED};
	if (starts_with(line, "\\begin{") && count_in(line, "\\end{") == 0)
		return (Enclosure){"\\end{", LINE_FENCED};
	if (starts_with(line, "/*") && count_in(line, "*/") == 0)
		return (Enclosure){"*/", LINE_CODE};
	if (starts_with(line, "(*") && count_in(line, "*)") == 0)
		return (Enclosure){"*)", LINE_CODE};
	if (starts_with(line, "=head") || starts_with(line, "=pod") || starts_with(line, "=item"))
		return (Enclosure){"=cut", LINE_CODE};
	if (starts_with(line, "__DATA__") && stretch_size(line) == 8)
		return (Enclosure){"__END__", LINE_CODE};
	if (starts_with(line, "#[=") && ends_with(line, ":"))
		return (Enclosure){"=]", LINE_CODE};
	if (starts_with(line, "<!--") && count_in(line, "-->") == 0)
		return (Enclosure){"-->", LINE_CODE};
	if (signs & SIGN_CODE ||
		(stretch_size(line) > 3 && (line.start[1] == '"' || line.start[1] == '\'')))
	{
		if (count_in(line, "\"\"\"") % 2 == 1)
			return (Enclosure){"\"\"\"", LINE_CODE};
		if (count_in(line, "'''") % 2 == 1)
			return (Enclosure){"'''", LINE_CODE};
	}
	return (Enclosure){0};
}

static bool
closes(const Enclosure *enclosure, Stretch line)
{
	if (enclosure->fence_size > 0)
		return starts_with(line, enclosure->closer) && fence_size(line) >= enclosure->fence_size &&
			   fence_size(line) == stretch_size(line);
	return count_in(line, enclosure->closer) > 0;
}

/*
 * Is this mark an opener? "$$" also means money, and "~~~" is an ornament, so it takes a closer
 * further on. Backticks mean nothing else, and their closer may have been cut off.
 */
static bool
is_closed(const Enclosure *enclosure, Stretch rest, int *unclosed)
{
	if (*enclosure->closer == '`' || strcmp(enclosure->closer, "__END__") == 0 ||
		strcmp(enclosure->closer, "=cut") == 0 || *unclosed == MOST_UNTERMINATED)
		return true;
	while (rest.start < rest.end)
	{
		const char *newline = memchr(rest.start, '\n', stretch_size(rest));
		const char *end = newline ? newline + 1 : rest.end;

		CHECK_FOR_INTERRUPTS();
		if (closes(enclosure, trim_line(rest.start, end)))
			return true;
		rest.start = end;
	}
	++*unclosed;
	return false;
}

/* Finds the lines and their signs, and the kinds of those that are blank or enclosed. */
static Document
read_lines(const char *text, int32 size)
{
	Document document = {.text = text};
	Enclosure enclosure = {0};
	int unclosed = 0;

	scratch_trim(&line_space);
	for (int32 start = 0;; document.count++)
	{
		const char *newline;
		Stretch trimmed;
		Line *line;

		CHECK_FOR_INTERRUPTS();
		document.line = scratch_reserve(&line_space, ((size_t) document.count + 1) * sizeof(Line));
		line = &document.line[document.count];
		*line =
			(Line){.start = start, .kind = LINE_BLANK, .cut_before = start == 0 || start == size};
		if (start == size)
			return document;
		newline = memchr(text + start, '\n', size - start);
		start = newline ? (int32) (newline - text) + 1 : size;
		trimmed = trim_line(text + line->start, text + start);

		if (enclosure.closer != NULL)
		{
			line->kind = enclosure.kind;
			line->signs = SIGN_JOINED;
			if (closes(&enclosure, trimmed))
				enclosure.closer = NULL;
		}
		else if (trimmed.start < trimmed.end)
		{
			line->signs = line_signs(text + line->start, trimmed);
			enclosure = opened_by(trimmed, line->signs);
			if (enclosure.closer != NULL &&
				!is_closed(&enclosure, (Stretch){text + start, text + size}, &unclosed))
				enclosure.closer = NULL;
			line->kind = enclosure.closer != NULL ? enclosure.kind
						 : has(line, SIGN_CODE)	  ? LINE_CODE
												  : LINE_PROSE;
			document.signs |= line->signs | (line->kind == LINE_CODE ? SIGN_CODE : 0);
		}
	}
}

/* Gives a sign to the lines that hold a mark after their indentation, by one search of the text. */
static void
sign_lines_with(Document *document, const char *mark, uint16 sign)
{
	Stretch rest = whole_text(document);
	Line *line = document->line;

	while ((rest.start = find_mark(rest, mark)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		line = line_at(document, line, rest.start);
		if (find_mark(line_text(document, line), mark) != NULL)
		{
			line->signs |= sign;
			document->signs |= sign;
		}
		rest.start = document->text + line[1].start;
	}
}

/* Is this a file of separated values, whose quoted cells may hold whole paragraphs? */
static bool
has_header_row(const Document *document)
{
	Stretch first = line_text(document, document->line);

	return document->count > 1 && has(document->line, SIGN_ROW) && find_mark(first, " ") == NULL &&
		   find_mark(first, "/") == NULL;
}

/* A table is two or more rows, with no more than a blank or a short line between them. */
static void
find_tables(Document *document)
{
	Line *row = NULL;

	if (has_header_row(document))
		join(document->line, document->line + document->count - 1, LINE_TABLE);

	for (Line *line = document->line; line < document->line + document->count; line++)
	{
		if (!has(line, SIGN_ROW))
			continue;
		if (row != NULL &&
			(line - row == 1 || (line - row == 2 && line_size(line - 1) <= WIDEST_WRAP)))
			join(row, line, LINE_TABLE);
		row = line;
	}
}

/* A list runs over what is indented below an item, and from a number to the next. */
static void
find_lists(Document *document)
{
	Line *end = NULL; /* the last line of the list so far */
	int number = 0;
	int between = 0;

	for (Line *line = document->line; line < document->line + document->count; line++)
	{
		if (line->kind == LINE_BLANK)
			continue;
		if (has(line, SIGN_ITEM))
		{
			int next = item_number(line_text(document, line));
			bool follows =
				between == 0 ||
				(next > 0 ? next == number + 1 && between <= MOST_BETWEEN_ITEMS : line - end == 2);

			join(end != NULL && follows ? end : line, line, LINE_LIST);
			end = line;
			between = 0;
			number = next > 0 ? next : number;
		}
		else if (end != NULL && between == 0 &&
				 (has(line, SIGN_INDENTED) || line->kind != LINE_PROSE))
		{
			join(end, line, LINE_LIST);
			end = line;
		}
		else if (line->kind == LINE_PROSE && !has(line, SIGN_LOWER))
			between++;
	}
}

/* A question that is all on its label's line, and has no labelled answer, is only a heading. */
static void
join_question(Line *question, Line *last, bool answered)
{
	if (question != NULL &&
		(answered || !has(question, SIGN_ASKS) || last - question <= LONGEST_QUESTION))
		join(question, last, LINE_EXERCISE);
}

/*
 * A labelled question runs to the next one, since nothing else marks the end of its answers. An
 * answer's label without such a question reaches back to the nearest line that asks.
 */
static void
find_exercises(Document *document)
{
	Line *end = document->line + document->count;
	Line *question = NULL;
	Line *unjoined = document->line;
	Line *previous = NULL;
	bool answered = false;

	for (Line *line = document->line; line < end; line++)
	{
		if (line->kind == LINE_BLANK)
			continue;
		if (has(line, SIGN_QUESTION) &&
			(question == NULL || answered || line - question > LONGEST_QUESTION))
		{
			join_question(question, previous, answered);
			question = line;
			answered = false;
		}
		else if (has(line, SIGN_ANSWER))
		{
			if (question == NULL)
			{
				Line *first = line - Min(line - unjoined, LONGEST_QUESTION);
				Line *asking = line;

				while (asking > first && !has(asking, SIGN_ASKS))
					asking--;
				join(asking, line, LINE_EXERCISE);
				unjoined = line;
			}
			answered = true;
		}
		else if (has(line, SIGN_BARE) && previous == line - 1 &&
				 has(previous, SIGN_ASKS | SIGN_CLOSES))
			join(previous, line,
				 previous->kind == LINE_PROSE && line_size(previous) <= 200 ? LINE_EXERCISE
																			: LINE_PROSE);
		previous = line;
	}
	join_question(question, previous, answered);
}

static bool
holds_question(const Document *document, const Line *line)
{
	return has(line, SIGN_ASKS) || find_mark(line_text(document, line), "? ") != NULL;
}

/*
 * A worked solution ends in its result, and its problem starts after the result before. A few lines
 * of prose after the last result are remarks on it, however long their figures are.
 */
static void
find_solutions(Document *document)
{
	Line *first = document->line;
	int32 remarks = 0;
	bool continues = false; /* has there been no blank line and no question since a result? */

	for (Line *line = document->line; line < document->line + document->count; line++)
	{
		remarks += line->kind == LINE_PROSE;
		continues = continues && line->kind != LINE_BLANK && !has(line, SIGN_QUESTION) &&
					!holds_question(document, line);
		if (!has(line, SIGN_RESULT))
			continue;
		first -= continues && line - first <= 1;
		first = line - Min(line - first, LONGEST_SOLUTION);

		join(first, line, LINE_EXERCISE);
		first = line + 1;
		remarks = 0;
		continues = true;
	}
	if (remarks <= LONGEST_QUESTION)
		join(first - 1, document->line + document->count - 1, LINE_EXERCISE);
}

/* Is this equals sign one of arithmetic, and not that of a setting or of "?page=2"? */
static bool
calculates(const char *sign, Stretch text)
{
	const char *after = sign + 1;

	if (sign == text.start || !(sign[-1] == ' ' || sign[-1] == ')' || is_digit(sign[-1])))
		return starts_with((Stretch){after, text.end}, "<<");
	while (after < text.end && after - sign < 5 && strchr(" $<(-.", *after) != NULL)
		after++;
	return after < text.end && is_digit(*after);
}

static bool
is_step(const Document *document, const Line *line)
{
	Stretch text = line_text(document, line);

	if (line->kind == LINE_BLANK || stretch_size(text) > LONGEST_STEP)
		return false;
	while (text.start < text.end && !is_digit(*text.start))
		text.start++;
	return text.start < text.end || has(line, SIGN_CLOSES | SIGN_LEADS_ON);
}

/*
 * A word problem may have no label, and its solution may start on the question's line. It shows by
 * a calculation among short lines that follow a question or an earlier step, or that start a short
 * text.
 */
static void
find_word_problems(Document *document)
{
	Stretch text = whole_text(document);
	Stretch rest = text;
	Line *end = document->line + document->count;
	Line *line = document->line;

	while ((rest.start = find_mark(rest, "=")) != NULL)
	{
		Line *first;

		CHECK_FOR_INTERRUPTS();
		if (!calculates(rest.start++, text))
			continue;
		first = line = line_at(document, line, rest.start - 1);
		while (first > document->line && line - first < LONGEST_QUESTION &&
			   !holds_question(document, first) && is_step(document, first))
			first--;
		if (first > document->line && first->kind == LINE_BLANK && first[-1].kind == LINE_EXERCISE)
			first--;
		if (first->kind == LINE_EXERCISE || holds_question(document, first) ||
			(first == document->line && document->count <= LONGEST_QUESTION))
		{
			Line *last = line + Min(end - 1 - line, LONGEST_QUESTION);

			while (line < last && is_step(document, line + 1))
				line++;
			join(first, line, LINE_EXERCISE);
		}
		rest.start = document->text + line[1].start;
	}
}

Document
read_document(const char *text, size_t size)
{
	Document document = read_lines(text, (int32) size);

	find_here_documents(&document);
	if (is_source(&document))
	{
		join(document.line, document.line + document.count - 1, LINE_CODE);
		return document;
	}
	if (document.signs & (SIGN_CODE | SIGN_SETTING))
		find_code(&document);
	find_regions(&document);
	sign_lines_with(&document, "\t", SIGN_ROW);
	sign_lines_with(&document, "\\boxed", SIGN_RESULT);
	if (document.signs & SIGN_ROW)
		find_tables(&document);
	if (document.signs & SIGN_ITEM)
		find_lists(&document);
	if (document.signs & (SIGN_QUESTION | SIGN_ANSWER | SIGN_BARE))
		find_exercises(&document);
	if (document.signs & SIGN_RESULT)
		find_solutions(&document);
	find_word_problems(&document);
	return document;
}
