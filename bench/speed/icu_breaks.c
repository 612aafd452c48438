/*
 * icu_breaks.c
 *	  Time ICU's word break iterator alone.
 *
 * Standard input holds documents in native UTF-16, each ended by a zero.  The
 * program prints the seconds that the fastest pass over them took.
 */
#include <stdio.h>
#include <time.h>

#include <unicode/ubrk.h>
#include <unicode/ustring.h>

#define MAX_UNITS (16 * 1024 * 1024)
#define PASSES 9

static UChar input[MAX_UNITS + 1];

/* Return the time in seconds. */
static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

/* Visit every word boundary of every document, and return the seconds taken. */
static double
time_pass(UBreakIterator *breaks, const UChar *end, UErrorCode *status)
{
	double start = now();
	const UChar *document = input;

	while (document < end && U_SUCCESS(*status))
	{
		int32_t length = u_strlen(document);

		ubrk_setText(breaks, document, length, status);
		while (ubrk_next(breaks) != UBRK_DONE)
			;
		document += length + 1;
	}
	return now() - start;
}

int
main(void)
{
	size_t units = fread(input, sizeof(UChar), MAX_UNITS, stdin);
	UErrorCode status = units < MAX_UNITS ? U_ZERO_ERROR : U_INPUT_TOO_LONG_ERROR;
	UBreakIterator *breaks = ubrk_open(UBRK_WORD, "", NULL, 0, &status);
	double best = 0;

	for (int pass = 0; pass < PASSES; pass++)
	{
		double seconds = time_pass(breaks, input + units, &status);

		if (pass == 0 || seconds < best)
			best = seconds;
	}
	ubrk_close(breaks);

	if (U_FAILURE(status))
	{
		fprintf(stderr, "icu_breaks: %s\n", u_errorName(status));
		return 1;
	}
	printf("%.9f\n", best);
	return 0;
}
