CREATE FUNCTION check_listing(listing bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format($$SELECT curate_internal.%s('key', E'a\nb\nc', $1)$$, f), listing))
        FROM unnest('{intact,edited}'::text[]) f)
       AND survives($$SELECT curate_internal.listed('key'::text, $1)$$, listing)
       AND survives($$SELECT curate_internal.listed_value('key', '', $1, 2, NULL::float8)$$, listing)
       AND survives($$SELECT curate_internal.move_spans('{"[0,1)","[1,4)"}', E'a\nb\nç', ARRAY[$1], 'a')$$,
                    listing);

INSERT INTO seeds
SELECT 'listing_recv', lo_from_bytea(0, curate_internal.listing(
    key, ARRAY[curate.text_hash(E'a\nb\nc'), curate.text_hash(E'a\nc')],
    ARRAY[curate_internal.pack_edit('{[2,3)}'), last], '{en, 0.5}'))
FROM unnest('{key,other}'::bytea[]) key,
     unnest(ARRAY[NULL, curate_internal.pack_edit('{"[0,1)"}', '{é}')]) last
GROUP BY last
UNION ALL SELECT 'listing_recv', lo_from_bytea(0, curate_internal.pack_edit('{"[1,3)"}', '{xy}'));
