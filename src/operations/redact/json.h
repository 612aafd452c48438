/*
 * Searching a JSON document as its reader sees it, and replacing so that it stays JSON.
 */
#ifndef CURATE_REDACT_JSON_H
#define CURATE_REDACT_JSON_H

#include "operations/redact/search.h"
#include "util/wire.h"

typedef enum JsonRole
{
	JSON_ROLE_STRING,
	JSON_ROLE_KEY,
	JSON_ROLE_NUMBER,
	JSON_ROLE_INNER_NUMBER /* in a string that is JSON itself, as a tool's arguments often are */
} JsonRole;

/* A number, or what lies between a string's quotation marks. */
typedef struct JsonScalar
{
	JsonRole role;
	int32 start; /* in the plain form */
	int32 end;
	int32 source_start;
} JsonScalar;

/* The plain form is the source with its escapes undone, so a key still introduces its value. */
typedef struct PlainJson
{
	Bytes source;
	char *plain;
	int32 size;
	JsonScalar *scalars;
	int32 nscalars;
} PlainJson;

extern void read_plain_json(Bytes source, PlainJson *json);
extern JsonRole *move_spans_to_source(const PlainJson *json, Search *search);

#endif
