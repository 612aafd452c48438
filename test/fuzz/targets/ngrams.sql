CREATE FUNCTION check_ngrams(index bytea) RETURNS boolean
RETURN survives($$SELECT curate._shared_words('x a a b c', $1)$$, index);

INSERT INTO seeds SELECT 'ngrams_recv', lo_from_bytea(0, curate._ngram_index('a a b', 3, 2));
