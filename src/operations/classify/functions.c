/*
 * predict, and the SQL functions behind classify.
 */
#include "postgres.h"

#include "operations/classify/driver.h"
#include "operations/classify/probabilities.h"
#include "util/arguments.h"
#include "utils/builtins.h"

#define LABELS_IN_ERROR 20

static const Classifier *
classifier_argument(FunctionCallInfo fcinfo, int n)
{
	return model_file_classifier(open_classifier(PG_GETARG_OID(n)));
}

/* Returns NULL if the classifier knows nothing in the text, for which fastText gives no label. */
static double *
text_probabilities(ModelFile *file, Bytes text, bool only_best)
{
	const float *mean = embed_text(model_file_embedder(file), text);

	return mean ? label_probabilities(model_file_classifier(file), mean, only_best) : NULL;
}

typedef struct LastClassifier
{
	Oid relation;
	ModelFile *file;
} LastClassifier;

/* Reads the relation in argument 0 once for all the rows of a query, which fn_extra does not
 * outlive. */
static ModelFile *
repeated_classifier(FunctionCallInfo fcinfo)
{
	LastClassifier *last = fcinfo->flinfo->fn_extra;
	Oid relation = PG_GETARG_OID(0);

	if (last == NULL)
		last = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(LastClassifier));
	if (last->file == NULL || last->relation != relation)
		*last = (LastClassifier){relation, open_classifier(relation)};
	return last->file;
}

PG_FUNCTION_INFO_V1(curate_predict);
Datum
curate_predict(PG_FUNCTION_ARGS)
{
	int32 k = PG_GETARG_INT32(2);
	ModelFile *file;
	const Classifier *model;
	double *probabilities;
	uint32 *labels;

	if (k < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("k must be at least 1, not %d", k));
	file = repeated_classifier(fcinfo);
	model = model_file_classifier(file);
	probabilities = text_probabilities(file, GETARG_BYTES(1), k == 1);
	begin_rows(fcinfo);
	if (probabilities == NULL)
		PG_RETURN_VOID();
	labels = likeliest_labels(model, probabilities, k);
	for (uint32 i = 0; i < Min((uint32) k, model->header.nlabels); i++)
	{
		Datum values[] = {CStringGetTextDatum(classifier_label(model, labels[i])),
						  Float8GetDatum(probabilities[labels[i]])};
		bool nulls[] = {false, false};

		put_row(fcinfo, values, nulls);
	}
	PG_RETURN_VOID();
}

/* open_classifier(classifier) returns the header, by which workers and shards find it. */
PG_FUNCTION_INFO_V1(curate_open_classifier);
Datum
curate_open_classifier(PG_FUNCTION_ARGS)
{
	const Classifier *model = classifier_argument(fcinfo, 0);
	StringInfoData header;

	begin_varlena(&header);
	appendBinaryStringInfo(&header, (const char *) &model->header, sizeof(model->header));
	return end_varlena(&header);
}

/* label_number(classifier, label) takes a label with or without its prefix. */
PG_FUNCTION_INFO_V1(curate_label_number);
Datum
curate_label_number(PG_FUNCTION_ARGS)
{
	const Classifier *model = classifier_argument(fcinfo, 0);
	const char *label = text_to_cstring(PG_GETARG_TEXT_PP(1));
	uint32 nlabels = model->header.nlabels;
	StringInfoData known;

	for (uint32 i = 0; i < nlabels; i++)
		if (strcmp(label, classifier_label(model, i)) == 0 ||
			strcmp(label, model->names + model->label_offsets[i]) == 0)
			PG_RETURN_INT32(i);

	initStringInfo(&known);
	for (uint32 i = 0; i < Min(nlabels, LABELS_IN_ERROR); i++)
		appendStringInfo(&known, "%s\"%s\"", i > 0 ? ", " : "", classifier_label(model, i));
	if (nlabels > LABELS_IN_ERROR)
		appendStringInfo(&known, " and %u more", nlabels - LABELS_IN_ERROR);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("classifier %s has no label \"%s\"",
				   DatumGetCString(DirectFunctionCall1(regclassout, PG_GETARG_DATUM(0))), label),
			errdetail("Its labels are %s.", known.data));
}

/* send_classifier(classifier, part, id_column) */
PG_FUNCTION_INFO_V1(curate_send_classifier);
Datum
curate_send_classifier(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(
		send_classifier(classifier_argument(fcinfo, 0), text_to_cstring(PG_GETARG_TEXT_PP(1))));
}

/* receive_classifier(key, message) */
PG_FUNCTION_INFO_V1(curate_receive_classifier);
Datum
curate_receive_classifier(PG_FUNCTION_ARGS)
{
	wire_check(!PG_ARGISNULL(1));
	receive_classifier(GETARG_BYTES(1));
	PG_RETURN_BOOL(true);
}

/* classify_text(text, header, label) returns all that is decided from a text, so it is fetched
 * once. */
PG_FUNCTION_INFO_V1(curate_classify_text);
Datum
curate_classify_text(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	ClassifierHeader header = classifier_header(GETARG_BYTES(1));
	int32 scored = PG_GETARG_INT32(2);
	ModelFile *file = model_file_open(&header);
	Datum values[4] = {hash_datum(hash_128(text.data, text.size, 0))};
	bool nulls[4] = {false, true, true, true};
	double *probabilities;

	if (file == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the classifier has not reached this server"),
				errhint("A shard's table must not be a foreign table itself."));
	wire_check(scored < (int32) header.nlabels);
	probabilities = text_probabilities(file, text, scored < 0);
	if (probabilities != NULL)
	{
		const Classifier *model = model_file_classifier(file);
		uint32 best = *likeliest_labels(model, probabilities, 1);

		values[1] = CStringGetTextDatum(classifier_label(model, best));
		values[2] = Float8GetDatum(probabilities[best]);
		values[3] = Float8GetDatum(probabilities[scored < 0 ? best : (uint32) scored]);
		nulls[1] = nulls[2] = nulls[3] = false;
	}
	return one_row(fcinfo, values, nulls);
}
