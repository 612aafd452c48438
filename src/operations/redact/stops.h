/*
 * The few places in a text at which the search asks its recognisers.
 */
#ifndef CURATE_STOPS_H
#define CURATE_STOPS_H

#define STOP_BLOCK 64

/* A bit for each byte of a block. */
typedef struct BlockStops
{
	uint64 stops;  /* a first digit, one of @:=%, or the second byte of t), t], -B or sw */
	uint64 tokens; /* letters, digits, hyphens and underscores */
} BlockStops;

/* It also reads the byte before the block. */
typedef BlockStops (*StopFinder)(const char *block);

extern StopFinder stop_finder(void);

#endif
