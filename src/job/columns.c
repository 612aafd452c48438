/*
 * The columns of a relation. A job asks for them dozens of times, which is too often to plan a
 * query that sees through domains.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_attribute.h"
#include "util/arguments.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

static char *
type_as_ddl(Form_pg_attribute column)
{
	char *type = format_type_with_typemod(column->atttypid, column->atttypmod);
	Datum collation = ObjectIdGetDatum(column->attcollation);

	if (!OidIsValid(column->attcollation))
		return type;
	return psprintf("%s COLLATE %s", type,
					DatumGetCString(DirectFunctionCall1(regcollationout, collation)));
}

PG_FUNCTION_INFO_V1(curate_columns);
Datum
curate_columns(PG_FUNCTION_ARGS)
{
	HeapTuple row;

	begin_rows(fcinfo);
	for (int16 place = 1;
		 (row = SearchSysCache2(ATTNUM, PG_GETARG_DATUM(0), Int16GetDatum(place))) != NULL; place++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(row);

		if (!column->attisdropped)
		{
			Datum values[] = {Int16GetDatum(place), CStringGetTextDatum(NameStr(column->attname)),
							  CStringGetTextDatum(type_as_ddl(column)),
							  ObjectIdGetDatum(getBaseType(column->atttypid))};
			bool nulls[lengthof(values)] = {0};

			put_row(fcinfo, values, nulls);
		}
		ReleaseSysCache(row);
	}
	return (Datum) 0;
}
