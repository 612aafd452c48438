-- Users store these, so they can never gain or lose a column.

CREATE TYPE curate.quality_measures AS (
    words integer,
    mean_word_length float8,
    hash_signs float8,
    ellipses float8,
    bullet_lines float8,
    ellipsis_lines float8,
    letter_words float8,
    stop_words integer,
    repeated_lines float8,
    repeated_paragraphs float8,
    repeated_line_chars float8,
    repeated_paragraph_chars float8,
    top_2gram float8,
    top_3gram float8,
    top_4gram float8,
    repeated_5grams float8,
    repeated_6grams float8,
    repeated_7grams float8,
    repeated_8grams float8,
    repeated_9grams float8,
    repeated_10grams float8,
    punctuated_lines float8,
    short_lines float8);
COMMENT ON TYPE curate.quality_measures IS 'what quality() returns';
