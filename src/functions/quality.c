/*
 * The measures of a text's quality, and the presets' rules over them.
 */
#include "postgres.h"

#include "text/quality.h"
#include "util/arguments.h"
#include "utils/builtins.h"

typedef enum Comparison
{
	UNDER,
	OVER,
	AT_MOST,
	AT_LEAST
} Comparison;

/* A text breaks a rule if its measure compares so with the limit. */
typedef struct PresetRule
{
	const char *preset;
	const char *name;
	Measure measure;
	Comparison comparison;
	double limit;
} PresetRule;

static const PresetRule rules[] = {
	/* Rae et al., arXiv 2112.11446 */
	{"gopher", "few_words", MEASURE_WORDS, UNDER, 50},
	{"gopher", "many_words", MEASURE_WORDS, OVER, 100000},
	{"gopher", "short_words", MEASURE_MEAN_WORD_LENGTH, UNDER, 3},
	{"gopher", "long_words", MEASURE_MEAN_WORD_LENGTH, OVER, 10},
	{"gopher", "hash_signs", MEASURE_HASH_SIGNS, OVER, 0.1},
	{"gopher", "ellipses", MEASURE_ELLIPSES, OVER, 0.1},
	{"gopher", "bullet_lines", MEASURE_BULLET_LINES, OVER, 0.9},
	{"gopher", "ellipsis_lines", MEASURE_ELLIPSIS_LINES, OVER, 0.3},
	{"gopher", "letter_words", MEASURE_LETTER_WORDS, UNDER, 0.8},
	{"gopher", "stop_words", MEASURE_STOP_WORDS, UNDER, 2},
	{"gopher", "repeated_lines", MEASURE_REPEATED_LINES, OVER, 0.3},
	{"gopher", "repeated_paragraphs", MEASURE_REPEATED_PARAGRAPHS, OVER, 0.3},
	{"gopher", "repeated_line_chars", MEASURE_REPEATED_LINE_CHARS, OVER, 0.2},
	{"gopher", "repeated_paragraph_chars", MEASURE_REPEATED_PARAGRAPH_CHARS, OVER, 0.2},
	{"gopher", "top_2gram", MEASURE_TOP_2GRAM, OVER, 0.20},
	{"gopher", "top_3gram", MEASURE_TOP_3GRAM, OVER, 0.18},
	{"gopher", "top_4gram", MEASURE_TOP_4GRAM, OVER, 0.16},
	{"gopher", "repeated_5grams", MEASURE_REPEATED_5GRAMS, OVER, 0.15},
	{"gopher", "repeated_6grams", MEASURE_REPEATED_6GRAMS, OVER, 0.14},
	{"gopher", "repeated_7grams", MEASURE_REPEATED_7GRAMS, OVER, 0.13},
	{"gopher", "repeated_8grams", MEASURE_REPEATED_8GRAMS, OVER, 0.12},
	{"gopher", "repeated_9grams", MEASURE_REPEATED_9GRAMS, OVER, 0.11},
	{"gopher", "repeated_10grams", MEASURE_REPEATED_10GRAMS, OVER, 0.10},
	/* Penedo et al., arXiv 2406.17557 */
	{"fineweb", "punctuated_lines", MEASURE_PUNCTUATED_LINES, AT_MOST, 0.12},
	{"fineweb", "short_lines", MEASURE_SHORT_LINES, AT_LEAST, 0.67},
	{"fineweb", "repeated_line_chars", MEASURE_REPEATED_LINE_CHARS, AT_LEAST, 0.1},
};

/* Several rules may ask about one row in turn, so the last answer is kept. */
static const Quality *
quality_of(Bytes text, Hash128 hash)
{
	static Hash128 last_hash;
	static Quality last;

	if (!hash_equal(&hash, &last_hash))
	{
		Quality quality = measure_quality(text.data, text.size);

		last = quality;
		last_hash = hash;
	}
	return &last;
}

static bool
breaks(const Quality *quality, const PresetRule *rule)
{
	double value = quality->of[rule->measure];

	if (value == rule->limit)
		return rule->comparison == AT_MOST || rule->comparison == AT_LEAST;
	return (value < rule->limit) == (rule->comparison == UNDER || rule->comparison == AT_MOST);
}

/* Returns the measures of a text. */
PG_FUNCTION_INFO_V1(curate_quality);
Datum
curate_quality(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	const Quality *quality = quality_of(text, hash_128(text.data, text.size, 0));
	Datum values[NMEASURES];
	bool nulls[NMEASURES] = {0};

	for (int i = 0; i < NMEASURES; i++)
		values[i] = i == MEASURE_WORDS || i == MEASURE_STOP_WORDS
						? Int32GetDatum((int32) quality->of[i])
						: Float8GetDatum(quality->of[i]);
	return one_row(fcinfo, values, nulls);
}

/* Returns one measure of a text, by the number of its column. */
PG_FUNCTION_INFO_V1(curate_measure);
Datum
curate_measure(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	int32 column = PG_GETARG_INT32(1);

	wire_check(column >= 1 && column <= NMEASURES);
	PG_RETURN_FLOAT8(quality_of(text, hash_128(text.data, text.size, 0))->of[column - 1]);
}

/* Returns a row for each rule of the presets. */
PG_FUNCTION_INFO_V1(curate_preset_rules);
Datum
curate_preset_rules(PG_FUNCTION_ARGS)
{
	static const char *const operators[] = {
		[UNDER] = "<", [OVER] = ">", [AT_MOST] = "<=", [AT_LEAST] = ">="};

	begin_rows(fcinfo);
	for (int i = 0; i < (int) lengthof(rules); i++)
	{
		const PresetRule *rule = &rules[i];
		Datum values[] = {CStringGetTextDatum(rule->preset),
						  CStringGetTextDatum(psprintf("%s_%s", rule->preset, rule->name)),
						  Int32GetDatum(rule->measure + 1),
						  CStringGetTextDatum(operators[rule->comparison]),
						  Float8GetDatum(rule->limit),
						  Int32GetDatum(sizeof(Hash128) * 8 + i)};
		bool nulls[lengthof(values)] = {0};

		put_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

/*
 * Returns a text's hash, and then a bit for each rule, set if the text breaks it. NULL counts as an
 * empty text, and has a hash of zeros.
 */
PG_FUNCTION_INFO_V1(curate_check_presets);
Datum
curate_check_presets(PG_FUNCTION_ARGS)
{
	Bytes text = PG_ARGISNULL(0) ? (Bytes){"", 0} : GETARG_BYTES(0);
	Hash128 hash = hash_128(text.data, text.size, 0);
	const Quality *quality = quality_of(text, hash);
	size_t size = VARHDRSZ + sizeof(hash) + (lengthof(rules) + 7) / 8;
	bytea *result = palloc0(size);
	uint8 *bits = (uint8 *) VARDATA(result) + sizeof(hash);

	SET_VARSIZE(result, size);
	if (!PG_ARGISNULL(0))
		memcpy(VARDATA(result), &hash, sizeof(hash));
	for (int i = 0; i < (int) lengthof(rules); i++)
		bits[i / 8] |= breaks(quality, &rules[i]) << i % 8;
	PG_RETURN_BYTEA_P(result);
}
