/*
 * The rule of loss-ranked pruning.
 */
#include "postgres.h"

#include "operations/prune/rule.h"

/* Checks the options, and returns a rule that still lacks its cut. */
PruneRule
prune_rule(const char *method, double min_probability)
{
	bool head = strcmp(method, "head") == 0;

	if (!head && strcmp(method, "flatten") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown method \"%s\"", method), errhint("Use \"flatten\" or \"head\"."));
	if (!(min_probability >= 0 && min_probability <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("min_probability must be between 0 and 1, not %g", min_probability));
	return (PruneRule){.min_probability = head ? 1 : min_probability};
}
