/*
 * What the UCE filter decides about one document.
 */
#include "postgres.h"

#include "operations/uce_filter/verdict.h"

static void
remove_lines(LineEdit *edit, int32 start, int32 end)
{
	if (start >= end)
		return;
	if (edit->nbounds > 0 && edit->bounds[edit->nbounds - 1] == start)
	{
		edit->bounds[edit->nbounds - 1] = end;
		return;
	}
	if (edit->nbounds == edit->capacity)
	{
		edit->capacity = Max(16, 2 * edit->capacity);
		edit->bounds = edit->bounds ? repalloc(edit->bounds, edit->capacity * sizeof(int32))
									: palloc(edit->capacity * sizeof(int32));
	}
	edit->bounds[edit->nbounds++] = start;
	edit->bounds[edit->nbounds++] = end;
}

/*
 * Takes the next unit, which has the lines from start to before end. Lines that belong to no unit
 * have no words, and stay only between kept lines.
 */
void
edit_unit(LineEdit *edit, int32 start, int32 end, bool kept)
{
	edit->lost_words |= !kept;
	if (kept)
	{
		if (edit->last_kept == 0)
			remove_lines(edit, 1, start);
		edit->bounds_kept = edit->nbounds;
		edit->last_kept = end - 1;
	}
	else if (edit->last_kept > 0)
		remove_lines(edit, start, end);
}

/* Removes all that follows the last kept line. A document that loses no word loses nothing. */
void
edit_end(LineEdit *edit, int32 nlines)
{
	if (edit->last_kept > 0 && !edit->lost_words)
		edit->nbounds = 0;
	else
	{
		edit->nbounds = edit->bounds_kept;
		remove_lines(edit, edit->last_kept + 1, nlines + 1);
	}
}

/* Would a cut between two lines, counted from 1, fall inside code, a table or an exercise? */
bool
lines_are_bound(Lines lines, int32 first, int32 second)
{
	bool structured = false;

	for (const Line *line = lines.line + first - 1; line < lines.line + second; line++)
	{
		if (line->cut_before && line >= lines.line + first)
			return false;
		structured |=
			line->kind != LINE_BLANK && line->kind != LINE_PROSE && line->kind != LINE_LIST;
	}
	return structured;
}

void
put_edit(StringInfo output, const LineEdit *edit)
{
	put_number(output, edit->nbounds / 2);
	for (int32 i = 0; i < edit->nbounds; i++)
		put_number(output, edit->bounds[i] - (i > 0 ? edit->bounds[i - 1] : 0));
}

LineEdit
take_edit(Bytes *input)
{
	LineEdit edit = {.nbounds = 2 * (int32) take_number(input, (int64) input->size / 2)};

	edit.bounds = palloc(edit.nbounds * sizeof(int32));
	for (int32 i = 0, bound = 0; i < edit.nbounds; i++)
		edit.bounds[i] = bound += (int32) take_number(input, PG_INT32_MAX - bound);
	return edit;
}

void
put_text_hash(StringInfo output, Bytes text)
{
	put_number(output, text.data != NULL);
	if (text.data != NULL)
	{
		Hash128 hash = hash_128(text.data, text.size, 0);

		appendBinaryStringInfo(output, (const char *) &hash, sizeof(hash));
	}
}

const Hash128 *
take_text_hash(Bytes *input)
{
	return take_number(input, 1) ? (const Hash128 *) take_raw(input, sizeof(Hash128)) : NULL;
}
