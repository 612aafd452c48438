CREATE FUNCTION check_listing(listing bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format($$SELECT curate_internal.%s('key', E'a\nb\nc', $1)$$, f), listing))
        FROM unnest('{intact,edited}'::text[]) f)
       AND survives($$SELECT curate_internal.listed('key'::text, $1)$$, listing);

INSERT INTO seeds
SELECT 'listing_recv', lo_from_bytea(0, curate_internal.listing(
    key, ARRAY[curate.text_hash(E'a\nb\nc'), curate.text_hash(E'a\nc')], ARRAY['{[2,3)}', last]))
FROM unnest('{key,other}'::bytea[]) key, unnest('{"{}","{[1,2)}"}'::int4multirange[]) last
GROUP BY last;
