/*
 * Which lines are source code, and whether the whole text is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/block_steps.h"

/* Is this a line that only prose has? */
static inline bool
is_sentence(const Line *line)
{
	if (has(line, SIGN_CODE | SIGN_COMMENT | SIGN_SETTING))
		return false;
	if (line_size(line) > WIDEST_WRAP)
		return !has(line, SIGN_INDENTED) || has(line, SIGN_OPENS | SIGN_ITEM);
	return has(line, SIGN_OPENS) && !has(line, SIGN_INDENTED) &&
		   (line_size(line) > 50 || has(line, SIGN_CLOSES | SIGN_ASKS));
}

/* Reads the name after "<<", which is quoted or starts with a capital. It is empty if there is
 * none. */
static Stretch
terminator_of(Stretch rest)
{
	Stretch name;

	while (rest.start < rest.end &&
		   (*rest.start == '-' || *rest.start == '~' || *rest.start == ' '))
		rest.start++;
	if (starts_with(rest, "'") || starts_with(rest, "\"") || starts_with(rest, "\\"))
		rest.start++;
	else if (rest.start < rest.end && (is_lower(*rest.start) || is_digit(*rest.start)))
		return (Stretch){rest.start, rest.start};
	for (name = (Stretch){rest.start, rest.start}; name.end < rest.end && is_name(*name.end);)
		name.end++;
	return name;
}

static Line *
find_terminator(const Document *document, Line *line, Stretch name)
{
	while (++line < document->line + document->count)
	{
		Stretch text = line_text(document, line);

		CHECK_FOR_INTERRUPTS();
		text.end -= ends_with(text, ";");
		if (stretch_size(text) == stretch_size(name) &&
			memcmp(text.start, name.start, stretch_size(name)) == 0)
			return line;
	}
	return NULL;
}

/* A here-document is code up to its terminator, whatever it holds. */
void
find_here_documents(Document *document)
{
	Stretch rest = whole_text(document);
	Line *line = document->line;
	int unterminated = 0;

	while (unterminated < MOST_UNTERMINATED && (rest.start = find_mark(rest, "<<")) != NULL)
	{
		Stretch name = terminator_of((Stretch){rest.start + 2, rest.end});
		Line *last;

		CHECK_FOR_INTERRUPTS();
		line = line_at(document, line, rest.start);
		rest.start++;
		if (stretch_size(name) == 0 || line->kind == LINE_FENCED)
			continue;
		last = find_terminator(document, line, name);
		if (last == NULL)
		{
			unterminated++;
			continue;
		}
		join(line, last, LINE_CODE);
		document->signs |= SIGN_CODE;
		rest.start = document->text + last[1].start;
	}
}

/* Does a text start with a line that no other kind of text starts with? */
static bool
declares_source(Stretch first)
{
	static const char *const marks[] = {
		"#!",	   "<?php",		 "<?xml",  "<!DOCTYPE", "<!doctype", "<html",	"\\documentclass",
		"\\input", "@echo ",	 "@ECHO ", "@rem ",		"@REM ",	 "\" Vim ", ";;; ",
		"# -*-",   "vim9script", NULL};

	return starts_with_any(first, marks);
}

/* Does a text start with code, or with a comment that is no heading of Markdown? */
static bool
starts_as_source(const Document *document, const Line *first)
{
	static const char *const units[] = {"module ", "program ", "subroutine ", "function ",
										"unit ",   "MODULE ",  "SUBROUTINE ", NULL};
	Stretch text = line_text(document, first);

	if (!has(first, SIGN_COMMENT))
		return first->kind == LINE_CODE || starts_with_any(text, units);
	if (*text.start != '#' || !has(first, SIGN_OPENS) || starts_with(text, "# Copyright"))
		return true;
	return has(first + 1, SIGN_COMMENT) && !starts_with(line_text(document, first + 1), "##");
}

/*
 * Is the whole text source code or data? Its strings and comments may then look like anything.
 * A file that starts as source does may hold any amount of data, and little code.
 */
bool
is_source(const Document *document)
{
	const Line *end = document->line + document->count;
	const Line *first = document->line;
	int64 code = 0;
	int64 prose = 0;
	int64 lines = 0;

	while (first < end && first->kind == LINE_BLANK)
		first++;
	if (first == end)
		return false;
	if (declares_source(line_text(document, first)))
		return true;
	if (!(document->signs & (SIGN_CODE | SIGN_SETTING | SIGN_COMMENT)))
		return false;
	for (const Line *line = first; line < end; line++)
	{
		/* A paper is mostly sentences, and comments may stand above its class. */
		if (lines == 0 && starts_with(line_text(document, line), "\\documentclass"))
			return true;
		if (line->kind == LINE_CODE || (line->kind == LINE_PROSE && has(line, SIGN_SETTING)))
			code++;
		else if (line->kind == LINE_PROSE && is_sentence(line) &&
				 (has(line, SIGN_CLOSES | SIGN_ASKS) ||
				  (has(line, SIGN_OPENS) && !has(line, SIGN_ROW))))
			prose += 1 + line_size(line) / 80;
		lines += line->kind != LINE_BLANK && !has(line, SIGN_COMMENT);
	}
	if (starts_as_source(document, first))
		return code >= 2 * prose;
	return code > 2 * prose && code * 5 > lines;
}

/* Code runs from one line of it to the next, and over what is indented below, up to a sentence. */
void
find_code(Document *document)
{
	Line *code = NULL;
	int doubts = 0;

	for (Line *line = document->line; line < document->line + document->count; line++)
	{
		if (line->kind == LINE_BLANK)
			continue;
		if (line->kind == LINE_CODE ||
			(line->kind == LINE_PROSE && has(line, SIGN_SETTING) &&
			 (has(line + 1, SIGN_SETTING | SIGN_INDENTED) || code == line - 1)) ||
			(code != NULL && doubts == 0 && has(line, SIGN_INDENTED) &&
			 line_size(line) <= WIDEST_WRAP))
		{
			join(code != NULL ? code : line, line, LINE_CODE);
			code = line;
			doubts = 0;
		}
		else if (line->kind == LINE_FENCED || is_sentence(line) ||
				 (!has(line, SIGN_COMMENT | SIGN_INDENTED) && ++doubts > 6))
			code = NULL;
	}
}
