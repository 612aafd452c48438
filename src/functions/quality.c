/*
 * The measures of a text's quality, and the presets' rules over them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "text/quality.h"
#include "util/arguments.h"
#include "utils/array.h"
#include "utils/builtins.h"

typedef enum Comparison
{
	UNDER,
	OVER,
	AT_MOST,
	AT_LEAST
} Comparison;

/* A text with this share of prose may have any lines besides: code, headings, lists or tables. */
#define ENOUGH_PROSE 0.3

typedef enum Proviso
{
	ALWAYS,
	UNLESS_PROSE, /* a text with enough prose passes */
	BEYOND_LINES  /* the share of characters in repeated lines is taken off the measure */
} Proviso;

/* A text breaks a rule if its measure compares so with the limit. */
typedef struct PresetRule
{
	const char *name;
	Measure measure;
	Comparison comparison;
	double limit;
	Proviso proviso;
} PresetRule;

typedef struct Preset
{
	const char *name;
	int tokenizer;
	const PresetRule *rules;
	int nrules;
} Preset;

/* Rae et al., arXiv 2112.11446 */
static const PresetRule gopher[] = {
	{"few_words", MEASURE_WORDS, UNDER, 50},
	{"many_words", MEASURE_WORDS, OVER, 100000},
	{"short_words", MEASURE_MEAN_WORD_LENGTH, UNDER, 3},
	{"long_words", MEASURE_MEAN_WORD_LENGTH, OVER, 10},
	{"hash_signs", MEASURE_HASH_SIGNS, OVER, 0.1},
	{"ellipses", MEASURE_ELLIPSES, OVER, 0.1},
	{"bullet_lines", MEASURE_BULLET_LINES, OVER, 0.9},
	{"ellipsis_lines", MEASURE_ELLIPSIS_LINES, OVER, 0.3},
	{"letter_words", MEASURE_LETTER_WORDS, UNDER, 0.8},
	{"stop_words", MEASURE_STOP_WORDS, UNDER, 2},
	{"repeated_lines", MEASURE_REPEATED_LINES, OVER, 0.3},
	{"repeated_paragraphs", MEASURE_REPEATED_PARAGRAPHS, OVER, 0.3},
	{"repeated_line_chars", MEASURE_REPEATED_LINE_CHARS, OVER, 0.2},
	{"repeated_paragraph_chars", MEASURE_REPEATED_PARAGRAPH_CHARS, OVER, 0.2},
	{"top_2gram", MEASURE_TOP_2GRAM, OVER, 0.20},
	{"top_3gram", MEASURE_TOP_3GRAM, OVER, 0.18},
	{"top_4gram", MEASURE_TOP_4GRAM, OVER, 0.16},
	{"repeated_5grams", MEASURE_REPEATED_5GRAMS, OVER, 0.15},
	{"repeated_6grams", MEASURE_REPEATED_6GRAMS, OVER, 0.14},
	{"repeated_7grams", MEASURE_REPEATED_7GRAMS, OVER, 0.13},
	{"repeated_8grams", MEASURE_REPEATED_8GRAMS, OVER, 0.12},
	{"repeated_9grams", MEASURE_REPEATED_9GRAMS, OVER, 0.11},
	{"repeated_10grams", MEASURE_REPEATED_10GRAMS, OVER, 0.10},
};

/* Penedo et al., arXiv 2406.17557 */
static const PresetRule fineweb[] = {
	{"punctuated_lines", MEASURE_PUNCTUATED_LINES, AT_MOST, 0.12},
	{"short_lines", MEASURE_SHORT_LINES, AT_LEAST, 0.67},
	{"repeated_line_chars", MEASURE_REPEATED_LINE_CHARS, AT_LEAST, 0.1},
	{"line_breaks", MEASURE_LINE_BREAKS, OVER, 0.3},
};

/*
 * Both, without English stop words, and with room for the words of Chinese and of Tamil. A
 * tokenizer's words hold no symbols, so those have a rule of their own.
 *
 * The papers count lines, so a few listings outweigh the paragraphs that explain them. And a manual
 * prints a listing again with each change, which is not the repeated phrase of spam.
 */
static const PresetRule any_language[] = {
	{"few_words", MEASURE_WORDS, UNDER, 50},
	{"many_words", MEASURE_WORDS, OVER, 100000},
	{"short_words", MEASURE_MEAN_WORD_LENGTH, UNDER, 1.1},
	{"long_words", MEASURE_MEAN_WORD_LENGTH, OVER, 15},
	{"hash_signs", MEASURE_HASH_SIGNS, OVER, 0.1},
	{"ellipses", MEASURE_ELLIPSES, OVER, 0.1},
	{"bullet_lines", MEASURE_BULLET_LINES, OVER, 0.9},
	{"ellipsis_lines", MEASURE_ELLIPSIS_LINES, OVER, 0.3},
	{"letter_words", MEASURE_LETTER_WORDS, UNDER, 0.8},
	{"symbol_chars", MEASURE_SYMBOL_CHARS, OVER, 0.25},
	{"repeated_lines", MEASURE_REPEATED_LINES, OVER, 0.3, UNLESS_PROSE},
	{"repeated_paragraphs", MEASURE_REPEATED_PARAGRAPHS, OVER, 0.3, UNLESS_PROSE},
	{"repeated_line_chars", MEASURE_REPEATED_LINE_CHARS, OVER, 0.35},
	{"top_2gram", MEASURE_TOP_2GRAM, OVER, 0.20},
	{"top_3gram", MEASURE_TOP_3GRAM, OVER, 0.18},
	{"top_4gram", MEASURE_TOP_4GRAM, OVER, 0.16},
	{"repeated_5grams", MEASURE_REPEATED_5GRAMS, OVER, 0.15, BEYOND_LINES},
	{"repeated_10grams", MEASURE_REPEATED_10GRAMS, OVER, 0.10, BEYOND_LINES},
	{"punctuated_lines", MEASURE_PUNCTUATED_LINES, AT_MOST, 0.12, UNLESS_PROSE},
	{"short_lines", MEASURE_SHORT_LINES, AT_LEAST, 0.67, UNLESS_PROSE},
	{"line_breaks", MEASURE_LINE_BREAKS, OVER, 0.3, UNLESS_PROSE},
};

/* In byte order, and those with one tokenizer together. */
static const Preset presets[] = {
	{"any_language", TOKENIZER_STANDARD, any_language, lengthof(any_language)},
	{"fineweb", SPACED_WORDS, fineweb, lengthof(fineweb)},
	{"gopher", SPACED_WORDS, gopher, lengthof(gopher)},
};

/* Several rules may ask about one row in turn, so the last answer for each tokenizer is kept. */
static const Quality *
quality_of(Bytes text, Hash128 hash, int tokenizer)
{
	static struct
	{
		Hash128 hash;
		Quality quality;
	} answers[TOKENIZER_STANDARD_CASEFOLD - SPACED_WORDS + 1];
	int place = tokenizer - SPACED_WORDS;

	if (!hash_equal(&hash, &answers[place].hash))
	{
		Quality quality = measure_quality(text.data, text.size, tokenizer, NO_SHORTCUTS);

		answers[place].quality = quality;
		answers[place].hash = hash;
	}
	return &answers[place].quality;
}

/* The text is the first argument. The tokenizer has this number, if there is one. */
static const Quality *
quality_of_arguments(FunctionCallInfo fcinfo, int n)
{
	Bytes text = GETARG_BYTES(0);

	return quality_of(text, hash_128(text.data, text.size, 0),
					  PG_NARGS() > n ? (int) tokenizer_argument(fcinfo, n) : SPACED_WORDS);
}

static bool
breaks(const Quality *quality, const PresetRule *rule)
{
	double value = quality->of[rule->measure];

	if (rule->proviso == UNLESS_PROSE && quality->of[MEASURE_PROSE_CHARS] >= ENOUGH_PROSE)
		return false;
	if (rule->proviso == BEYOND_LINES)
		value -= quality->of[MEASURE_REPEATED_LINE_CHARS];
	if (value == rule->limit)
		return rule->comparison == AT_MOST || rule->comparison == AT_LEAST;
	return (value < rule->limit) == (rule->comparison == UNDER || rule->comparison == AT_MOST);
}

/* Returns the measures of a text. */
PG_FUNCTION_INFO_V1(curate_quality);
Datum
curate_quality(PG_FUNCTION_ARGS)
{
	const Quality *quality = quality_of_arguments(fcinfo, 1);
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
	int32 column = PG_GETARG_INT32(1);

	wire_check(column >= 1 && column <= NMEASURES);
	PG_RETURN_FLOAT8(quality_of_arguments(fcinfo, 2)->of[column - 1]);
}

static Datum
rule_name(const Preset *preset, const PresetRule *rule)
{
	char name[NAMEDATALEN];
	char *end = stpcpy(stpcpy(stpcpy(name, preset->name), "_"), rule->name);

	return PointerGetDatum(cstring_to_text_with_len(name, (int) (end - name)));
}

/* Returns a row for each rule of the presets. */
PG_FUNCTION_INFO_V1(curate_list_presets);
Datum
curate_list_presets(PG_FUNCTION_ARGS)
{
	static const char *const operators[] = {
		[UNDER] = "<", [OVER] = ">", [AT_MOST] = "<=", [AT_LEAST] = ">="};

	begin_rows(fcinfo);
	for (const Preset *preset = presets; preset < presets + lengthof(presets); preset++)
	{
		bool is_spaced = preset->tokenizer == SPACED_WORDS;

		for (const PresetRule *rule = preset->rules; rule < preset->rules + preset->nrules; rule++)
		{
			Datum values[] = {CStringGetTextDatum(preset->name),
							  rule_name(preset, rule),
							  Int32GetDatum(rule->measure + 1),
							  CStringGetTextDatum(operators[rule->comparison]),
							  Float8GetDatum(rule->limit),
							  Int32GetDatum(1 << (preset - presets)),
							  is_spaced ? 0
										: CStringGetTextDatum(tokenizer_name(preset->tokenizer)),
							  BoolGetDatum(rule->proviso == BEYOND_LINES),
							  Float8GetDatum(ENOUGH_PROSE)};
			bool nulls[lengthof(values)] = {[6] = is_spaced, [8] = rule->proviso != UNLESS_PROSE};

			put_row(fcinfo, values, nulls);
		}
	}
	return (Datum) 0;
}

/* Returns the shortcuts that change the verdict of no preset with this tokenizer. */
static pg_noinline Shortcuts
allowed_shortcuts(int tokenizer)
{
	Shortcuts shortcuts = {
		.top_ngrams = 1, .repeated_ngrams = 1, .skip_symbols = true, .skip_prose = true};

	for (const Preset *preset = presets; preset < presets + lengthof(presets); preset++)
	{
		for (int i = 0; i < preset->nrules && preset->tokenizer == tokenizer; i++)
		{
			const PresetRule *rule = &preset->rules[i];

			if (rule->measure >= MEASURE_TOP_2GRAM && rule->measure <= MEASURE_TOP_4GRAM)
				shortcuts.top_ngrams = Min(shortcuts.top_ngrams, rule->limit);
			if (rule->measure >= MEASURE_REPEATED_5GRAMS &&
				rule->measure <= MEASURE_REPEATED_10GRAMS)
				shortcuts.repeated_ngrams = Min(shortcuts.repeated_ngrams, rule->limit);
			if (rule->measure == MEASURE_STOP_WORDS)
				shortcuts.stop_words = Max(shortcuts.stop_words, (int32) rule->limit);
			shortcuts.skip_symbols &= rule->measure != MEASURE_SYMBOL_CHARS;
			shortcuts.skip_prose &= rule->proviso != UNLESS_PROSE;
		}
	}
	return shortcuts;
}

/* Adds the names of the rules that a text breaks, in byte order, and returns their number. */
static int
list_broken(const Preset *preset, const Quality *quality, Datum *names)
{
	const PresetRule *broken[NMEASURES];
	int count = 0;

	for (const PresetRule *rule = preset->rules; rule < preset->rules + preset->nrules; rule++)
	{
		int place = count;

		if (!breaks(quality, rule))
			continue;
		for (count++; place > 0 && strcmp(broken[place - 1]->name, rule->name) > 0; place--)
			broken[place] = broken[place - 1];
		broken[place] = rule;
	}
	for (int i = 0; i < count; i++)
		names[i] = rule_name(preset, broken[i]);
	return count;
}

/*
 * Takes a text, and a bit for each preset. Returns the text's hash and the rules that it breaks.
 * NULL counts as an empty text.
 */
PG_FUNCTION_INFO_V1(curate_broken_rules);
Datum
curate_broken_rules(PG_FUNCTION_ARGS)
{
	static Shortcuts shortcuts[lengthof(presets)];
	const Preset *measured = NULL;
	Quality quality;
	Bytes text = PG_ARGISNULL(0) ? (Bytes){"", 0} : GETARG_BYTES(0);
	int32 wanted = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT32(1);
	Hash128 hash = hash_128(text.data, text.size, 0);
	Datum names[lengthof(presets) * NMEASURES];
	int count = 0;
	Datum values[2] = {hash_datum(hash)};
	bool nulls[2] = {PG_ARGISNULL(0)};

	for (int i = 0; i < (int) lengthof(presets); i++)
	{
		int tokenizer = presets[i].tokenizer;

		if (!(wanted & 1 << i))
			continue;
		if (unlikely(shortcuts[i].top_ngrams == 0))
			shortcuts[i] = allowed_shortcuts(tokenizer);
		if (measured == NULL || measured->tokenizer != tokenizer)
			quality = measure_quality(text.data, text.size, tokenizer, shortcuts[i]);
		measured = &presets[i];
		count += list_broken(measured, &quality, names + count);
	}
	values[1] = PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
	return one_row(fcinfo, values, nulls);
}
