/*
 * Reading a relation's comment as it is now.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "utils/builtins.h"

/* Unlike obj_description(), this sees what was committed after the transaction's snapshot. */
PG_FUNCTION_INFO_V1(curate_latest_comment);
Datum
curate_latest_comment(PG_FUNCTION_ARGS)
{
	char *comment = GetComment(PG_GETARG_OID(0), RelationRelationId, 0);

	if (comment == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(comment));
}
