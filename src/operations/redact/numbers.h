/*
 * A number as people write those of phones and cards: groups of digits, with marks between them.
 */
#ifndef CURATE_NUMBERS_H
#define CURATE_NUMBERS_H

#include "operations/redact/search.h"

#define MAX_GROUPS 9

typedef struct DigitGroup
{
	int32 start;
	int32 end;
	int32 size;
	int32 total; /* the digits up to its end */
	char mark;	 /* what parts it from the group before: one of " -./", or a bracket */
} DigitGroup;

typedef struct Number
{
	int32 start; /* with any plus sign or bracket */
	bool has_plus;
	bool in_brackets;	 /* is the first group? */
	bool follows_number; /* with only a space between */
	int ngroups;
	DigitGroup groups[MAX_GROUPS];
} Number;

extern bool may_end_with(const Search *search, const Number *number, int ngroups);
extern bool is_operand(const Search *search, int32 start, int32 end);
extern int group_value(const Search *search, const DigitGroup *group);

/* Each returns the end of what it found at the number's start, or 0. */
extern int32 card_end(const Search *search, const Number *number);
extern int32 phone_end(const Search *search, const Number *number);

#endif
