-- Quals on the rowkey become ranges.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
SET twins.labels = 'Rowkey Ranges, Regions, Storage Filter, Filter, Rows Examined';
:twins('nine', 'k integer, v integer', $$rowkey 'k', splits '3, 5, 7'$$, 'SELECT i, i FROM generate_series(0, 9) i');
:ask('SELECT k FROM nine');
:ask('SELECT k FROM nine WHERE k = 4');
:ask('SELECT k FROM nine WHERE k < 3');
:ask('SELECT k FROM nine WHERE 3 >= k');
:ask('SELECT k FROM nine WHERE k > 4 AND k <= 6');
:ask('SELECT k FROM nine WHERE k > 6 AND k < 4');
:ask('SELECT k FROM nine WHERE k IN (8, 1, 8, NULL, 20)');
:ask('SELECT k FROM nine WHERE k > ANY (ARRAY[8, 7])');
:ask($$SELECT k FROM nine WHERE k = ANY ('{}'::integer[])$$);
:ask('SELECT k FROM nine WHERE k = (SELECT NULL::integer)');

-- Overlapping ranges give each row once.
:ask('SELECT k FROM nine WHERE k BETWEEN 4 AND 5 OR k BETWEEN 2 AND 7');
:ask('SELECT k FROM nine WHERE k BETWEEN 2 AND 7 OR k BETWEEN 4 AND 5');

-- An arm that says more than the key can is checked again; one that says nothing of the key needs every row.
:ask('SELECT k FROM nine WHERE k = 1 OR (k > 7 AND v = 9)');
:ask('SELECT k FROM nine WHERE k = 1 OR v = 9');

-- Other types, also wider ones.
:ask('SELECT k FROM nine WHERE k = 4294967296');
:ask('SELECT k FROM nine WHERE k < 4294967296');
:ask('SELECT k FROM nine WHERE k > 2::smallint AND k < 4.5');
:ask($$SELECT k FROM nine WHERE k = 4.5 OR k > 'NaN'::numeric$$);

-- A volatile value is no bound.
:ask('SELECT k FROM nine WHERE k = 1 + 0 * random()::integer');

-- DESC swaps the bounds.
:twins('falling', 'k integer', $$rowkey 'k DESC'$$, 'SELECT generate_series(1, 5)');
:ask('SELECT k FROM falling WHERE k < 3');
:ask('SELECT k FROM falling WHERE k >= 4');

-- Patterns.
:twins('words', 'k text COLLATE "C"', $$rowkey 'k'$$, $$VALUES (''), ('a'), ('a_b'), ('axb'), ('a\_b'), ('b'), ('é')$$);
:ask($$SELECT k FROM words WHERE k LIKE 'a\_b%'$$);
:ask($$SELECT k FROM words WHERE k LIKE 'a_b'$$);
:ask($$SELECT k FROM words WHERE k LIKE 'a'$$);
:ask($$SELECT k FROM words WHERE k LIKE '%b'$$);
:ask($$SELECT k FROM words WHERE k ^@ 'a_' OR starts_with(k, 'é')$$);
:ask($$SELECT k FROM words WHERE k ~ '^ax'$$);
:ask($$SELECT k FROM words WHERE k = 'b'::name OR k = ''$$);

-- Prefixes and row comparisons.
:twins('grid', 'a integer, b integer, c integer', $$rowkey 'a, b DESC, c'$$,
       'SELECT * FROM generate_series(1, 3) a, generate_series(1, 3) b, generate_series(1, 3) c');
:ask('SELECT * FROM grid WHERE a = 2');
:ask('SELECT * FROM grid WHERE a = 2 AND b > 2');
:ask('SELECT * FROM grid WHERE a IN (1, 3) AND b IN (1, 2) AND c = 3');
:ask('SELECT * FROM grid WHERE (a, b) IN ((1, 1), (3, 2))');
:ask('SELECT * FROM grid WHERE (a, b, c) > (3, 2, 2)');
:ask('SELECT * FROM grid WHERE (a, b) <= (1, 2)');
:ask('SELECT * FROM grid WHERE (a, b) < (2, NULL)');
:ask('SELECT * FROM grid WHERE a = 1 AND (b, c) >= (3, 2)');

-- Stable expressions, and dates against timestamps.
:twins('days', 'at timestamptz, age integer', $$rowkey 'at DESC'$$,
       $$SELECT now() - i * interval '1 day' + interval '1 hour', i FROM generate_series(1, 9) i$$);
:ask($$SELECT age FROM days WHERE at > now() - interval '2 days'$$);
:twins('dates', 'day date', $$rowkey 'day'$$, $$VALUES (date '-infinity'), ('2026-03-01'), ('2026-03-02'), ('infinity')$$);
:ask($$SELECT * FROM dates WHERE day > timestamp '2026-03-01 00:00:01'$$);
:ask($$SELECT * FROM dates WHERE day = timestamptz '2026-03-01 19:00-05'$$);

-- Salted keys of varying length.  A get reads one bucket, a range all of them.
:twins('salted', 'k bytea', $$rowkey 'k', salt_buckets '4'$$, $$VALUES ('\x07'::bytea), ('\x0700'), ('\x0701'), ('\x08')$$);
:ask($$SELECT * FROM salted WHERE k = '\x07'$$);
:ask($$SELECT * FROM salted WHERE k > '\x07' AND k < '\x08'$$);
:twins('by_owner', 'a integer, b integer', $$rowkey 'a, b', salt_buckets '4', salt_columns 'a'$$,
       'SELECT * FROM generate_series(1, 9) a, generate_series(1, 3) b');
:ask('SELECT * FROM by_owner WHERE a = 5 AND b > 1');

-- A reversed key is found by its value or its end.
:twins('hosts', 'k text COLLATE "C"', $$rowkey 'reverse(k)'$$, $$VALUES ('a.org'), ('b.org'), ('a.com'), ('é.org')$$);
:ask($$SELECT * FROM hosts WHERE k IN ('a.com', 'é.org')$$);
:ask($$SELECT * FROM hosts WHERE k LIKE '%.org'$$);
:ask($$SELECT * FROM hosts WHERE k LIKE 'a%'$$);
:ask($$SELECT * FROM hosts WHERE k > 'b'$$);

-- Lists that would make eight billion ranges are searched by what the table holds.
SET twins.labels = 'Rows Examined';
:ask('SELECT * FROM grid WHERE a = ANY (ARRAY(SELECT generate_series(3, 2002)))
      AND b = ANY (ARRAY(SELECT generate_series(2, 2001))) AND c = ANY (ARRAY(SELECT generate_series(-1998, 1)))');
:ask('SELECT k FROM nine WHERE k = ANY (ARRAY(SELECT generate_series(1, 220000, 2)))');
:twins('spread', 'a integer, b integer', $$rowkey 'a, b DESC', salt_buckets '256'$$,
       'SELECT * FROM generate_series(1, 40) a, generate_series(1, 40) b');
\set lists 'a = ANY (ARRAY(SELECT generate_series(2, 2000, 2))) AND b = ANY (ARRAY(SELECT generate_series(3, 3000, 3)))'
:ask('SELECT * FROM spread WHERE ' || :'lists');
:ask('SELECT * FROM spread WHERE ' || :'lists' || ' ORDER BY a DESC, b LIMIT 3');

SET widecol.enable_pushdown = off;
SET twins.labels = 'Rowkey Ranges, Filter, Rows Examined';
:ask('SELECT k FROM nine WHERE k = 4 ORDER BY k LIMIT 1');
RESET widecol.enable_pushdown;

-- The labels, as people read them.
EXPLAIN (COSTS OFF) SELECT v FROM nine WHERE k BETWEEN 3 AND 6 AND v <> 5 ORDER BY k DESC LIMIT 2 OFFSET 1;
:DROP_TWINS;
