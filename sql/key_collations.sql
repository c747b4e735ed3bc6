-- Text keys under other collations. A server without ICU has none to try, and gives key_collations_1.out.
SELECT NOT EXISTS (SELECT FROM pg_collation WHERE collname = 'en-x-icu') AS no_icu \gset
\if :no_icu
\quit
\endif
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
SET twins.labels = 'Rowkey Ranges, Order, Rows Examined';
:twins('words', 'k text COLLATE "C"', $$rowkey 'k'$$, $$VALUES ('a'), ('b'), ('Z'), ('é')$$);

-- Under another collation only equality and prefixes narrow the scan.
:ask($$SELECT k FROM words WHERE k > 'b' COLLATE "en-x-icu"$$);
:ask($$SELECT k FROM words WHERE k = 'b' COLLATE "en-x-icu"$$);
:ask($$SELECT k FROM words WHERE k LIKE 'b%' COLLATE "en-x-icu"$$);
CREATE COLLATION flushed.any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
:ask($$SELECT k FROM words WHERE k = 'B' COLLATE flushed.any_case$$);

-- Stored order is that of "C", whatever the column's collation.
:twins('bytewise', 'k text COLLATE "C"', $$rowkey 'k'$$, $$VALUES ('Z'), ('b')$$);
:twins('english', 'k text COLLATE "en-x-icu"', $$rowkey 'k'$$, $$VALUES ('Z'), ('b')$$);
:ask('SELECT k FROM bytewise ORDER BY k COLLATE "C"');
:ask('SELECT k FROM bytewise ORDER BY k COLLATE "en-x-icu"');
:ask('SELECT k FROM english ORDER BY k COLLATE "C"');
:ask('SELECT k FROM english ORDER BY k');
:ask('SELECT min(k) FROM english');

:DROP_TWINS;
