/*
 * The search of one text for private data.
 *
 * One pass stops at the few bytes that private data cannot do without, and asks the recognisers.
 * Each of those looks a bounded way around, or says how far it has read, so the pass is linear.
 */
#ifndef CURATE_SEARCH_H
#define CURATE_SEARCH_H

/* A user's patterns are numbered from BUILT_IN_KINDS. */
typedef enum PrivateKind
{
	KIND_EMAIL,
	KIND_IP,
	KIND_PHONE,
	KIND_CARD,
	KIND_IBAN,
	KIND_SECRET,
	BUILT_IN_KINDS
} PrivateKind;

typedef struct PrivateSpan
{
	int32 start;
	int32 end;
	int32 kind;
} PrivateSpan;

typedef struct Search
{
	const char *text;
	int32 size;
	uint32 kinds;		/* a bit for each built-in kind that is wanted */
	PrivateSpan *spans; /* in bytes */
	int32 nspans;
	int32 capacity;
} Search;

extern void search_add(Search *search, int32 start, int32 end, int32 kind);
extern void search_built_in(Search *search);
extern void search_repeats(Search *searches, int nsearches);
extern void search_merge(Search *search);

#endif
