-- The four tokenizers, and text_hash.
\ir begin.psql

SELECT is(curate.words('The cat''s hat_1, 3.14!', 'simple'), '{The,cat,s,hat_1,3,14}',
          'simple takes runs of letters, numbers and _, and keeps case');
SELECT is(curate.words('user@example.com a:b don''t 1,000'), '{user,example,com,a,b,don,t,1,000}',
          'standard does not follow the word rules that differ between ICU versions');
SELECT is(curate.words('Straße ΣΊΣΥΦΟΣ Ab', t), '{strasse,σίσυφοσ,ab}', t || ' folds case fully')
FROM unnest('{simple_casefold,standard_casefold}'::text[]) t;

SELECT is(curate.words('हिन्दी भाषा'), '{हिन्दी,भाषा}', 'Hindi keeps its marks by default');
SELECT is(curate.words('हिन्दी भाषा', 'simple'), '{ह,न,द,भ,ष}', 'simple splits at marks');
SELECT is(curate.words('كَتَبَ الوَلَدُ'), '{كَتَبَ,الوَلَدُ}', 'Arabic keeps its vowel marks');
SELECT is(curate.words(U&'\0645\06CC\200C\0631\0648\0645'), ARRAY[U&'\0645\06CC\200C\0631\0648\0645'],
          'a joiner stays inside its word');
SELECT is(curate.words('我们喜欢音乐。'), '{我们,喜欢,音乐}', 'Chinese is split by dictionary');
SELECT is(curate.words('我们喜欢音乐。', 'simple'), '{我们喜欢音乐}', 'simple leaves a run whole');
SELECT is(curate.words('私は学生です'), '{私,は,学生,です}', 'Japanese is split by dictionary');
SELECT is(curate.words('ฉันรักแมว'), '{ฉัน,รัก,แมว}', 'Thai is split by dictionary');
SELECT cmp_ok(cardinality(curate.words(text)), '>', 1, script || ' is split by dictionary')
FROM (VALUES ('Lao', 'ຂ້ອຍຮັກເຈົ້າ'), ('Khmer', 'ខ្ញុំស្រលាញ់អ្នក'), ('Myanmar', 'ကျွန်တော်ကျောင်းသွားမယ်')) v (script, text);
SELECT is(curate.words('喜欢PostgreSQL音乐'), '{喜欢,PostgreSQL,音乐}', 'Latin inside Chinese is a word');
SELECT is(curate.words('한국어를 배웁니다'), '{한국어를,배웁니다}', 'Korean is split at spaces only');

CREATE TABLE tokenizers AS
SELECT unnest('{simple,standard,simple_casefold,standard_casefold}'::text[]) AS t;

SELECT is(curate.words(normalize('café việt 한국', NFD), t), '{café,việt,한국}', t || ' composes NFD')
FROM tokenizers;
SELECT is(curate.words('ﬁne ｆｕｌｌ １２ x²', t), '{fine,full,12,x2}',
          t || ' opens ligatures and narrows wide letters')
FROM tokenizers;
SELECT is(curate.words(repeat(U&'\FDFA ', 5000), t),
          curate.words(repeat(normalize(U&'\FDFA ', NFKC), 5000), t),
          t || ' reads text that grows elevenfold when normalised')
FROM tokenizers;
SELECT is(curate.words(repeat(U&'\0149 ', 5000), 'simple_casefold'),
          array_fill(U&'\02BCn'::text, '{5000}'), 'text may grow when folded');
SELECT is(curate.words(text, t), '{}', format('%s finds no words in %L', t, text))
FROM tokenizers, unnest(ARRAY['', ' ', '?!… —', '😀']) text;
SELECT is(curate.words(NULL), NULL, 'NULL has no words');

SELECT refuses($$SELECT curate.words('a', 'fancy')$$, '22023', 'fancy', 'an unknown tokenizer');
SELECT refuses($$SELECT curate.words('a', '')$$, '22023', 'tokenizer', 'an empty tokenizer name');

-- The hashes are those of the reference implementation of xxHash.
SELECT is(curate.text_hash(''), '99aa06d3-0147-98d8-6001-c324468d497f', 'XXH3-128 of nothing');
SELECT is(curate.text_hash('abc'), '06b05ab6-733a-6185-78af-5f94892f3950', 'XXH3-128 of abc');
SELECT isnt(curate.text_hash('é'), curate.text_hash(normalize('é', NFD)), 'the hash is of bytes');
SELECT is(curate.text_hash(NULL), NULL, 'NULL has no hash');

\ir end.psql
