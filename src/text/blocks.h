/*
 * What in a text is not prose, and where a text may be cut.
 *
 * A block is a run of lines that must be kept or removed together. Source code, a table, a list, a
 * fenced block, a hard-wrapped sentence and a question with its answer each lie within one block,
 * and blank lines belong to the block that they end. Where the signs are in doubt there is no cut:
 * one cut too few costs a little choice, and one too many leaves a broken text.
 *
 *		Lines lines = split_lines(text, size);
 *
 *		for (int32 i = 0; i < lines.count; i++)
 *			... text[lines.line[i].start .. lines.line[i + 1].start - 1] ...
 *
 * The result depends on the text alone, and takes time in proportion to its size.
 */
#ifndef CURATE_BLOCKS_H
#define CURATE_BLOCKS_H

typedef enum LineKind
{
	LINE_BLANK,	  /* white space only, outside fences */
	LINE_PROSE,	  /* anything that is none of the others, headings and menus too */
	LINE_LIST,	  /* an item, or what continues one */
	LINE_TABLE,	  /* a row or a rule */
	LINE_CODE,	  /* source code with its comments, markup, data or a formula */
	LINE_FENCED,  /* a fence such as ``` or $$, and all that it encloses */
	LINE_EXERCISE /* a labelled question with its answers, or a bare answer such as "42" */
} LineKind;

typedef struct Line
{
	int32 start;		 /* in bytes; the line runs to the next one's start, with its newline */
	uint8 kind;			 /* a LineKind */
	bool resumes : 1;	 /* may the block that starts here stay, if the one before it goes? */
	bool cut_before : 1; /* does a block start here? True for the first line. */
	uint16 signs;		 /* private */
} Line;

/*
 * Line i has the number i + 1 in removed_lines. A final newline starts no line, so an empty text
 * has none. line[count] starts at the text's end, and has cut_before set.
 */
typedef struct Lines
{
	const Line *line;
	int32 count;
} Lines;

/* The text needs no padding. The result lasts until the next call. */
extern Lines split_lines(const char *text, size_t size);

extern const char *line_kind_name(LineKind kind);

#endif
