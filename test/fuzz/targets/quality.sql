CREATE FUNCTION check_quality(text text) RETURNS boolean
RETURN (SELECT (q.words = 0) = (q.mean_word_length = 0)
               AND q.words * q.mean_word_length <= length(text) + 1e-6
               AND q.repeated_10grams <= q.repeated_5grams AND q.repeated_5grams < 1
               AND q.repeated_paragraph_chars <= q.repeated_line_chars
        FROM curate.quality(text) q);

INSERT INTO seeds
SELECT 'quality_in', lo_from_bytea(0, convert_to(
    repeat(E'• the café #1 of 語。”\n\n- a_rather_long_word\u00a0be... …\r\n', 2), 'UTF8'));
