/*
 * Users' own kinds of private data, as the server's regular expressions.
 */
#ifndef CURATE_PATTERNS_H
#define CURATE_PATTERNS_H

#include "operations/redact/search.h"
#include "utils/jsonb.h"

/* As many as the server keeps compiled. With more, each row would compile them all again. */
#define MAX_PATTERNS 32

typedef struct Pattern
{
	char *name;
	text *expression;
} Pattern;

extern int read_patterns(Jsonb *object, Pattern *patterns);
extern void search_patterns(Search *search, int32 start, int32 end, const Pattern *patterns,
							int npatterns);

#endif
