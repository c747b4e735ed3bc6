-- Key order, LIMIT and OFFSET, min and max, DISTINCT and skip scans.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
SET twins.labels = 'Order, Skip Scan, Distinct Prefix, Limit, Offset, Sort Cutoff, Rows Examined';
:twins('calls', 'phone text COLLATE "C", at integer, secs integer', $$rowkey 'phone, at DESC'$$,
       $$SELECT 'p' || p, at, at % 7 FROM generate_series(1, 4) p, generate_series(1, 2500) at$$);

-- The newest and the oldest ten, whichever way the key is declared.
:ask($$SELECT at FROM calls WHERE phone = 'p2' ORDER BY at DESC LIMIT 10$$);
:ask($$SELECT at FROM calls WHERE phone = 'p2' ORDER BY at LIMIT 10$$);
:ask($$SELECT phone, at FROM calls ORDER BY phone DESC, at NULLS FIRST LIMIT 2$$);
:ask($$SELECT phone, at FROM calls WHERE phone IN ('p3', 'p1') AND at < 3 ORDER BY phone, at DESC$$);
:ask($$SELECT phone, at FROM calls WHERE at > 2498 ORDER BY phone, at$$);

-- LIMIT and OFFSET.
\set p1 'SELECT at FROM calls WHERE phone = ''p1'' '
:ask(:'p1' || 'ORDER BY at LIMIT 2 OFFSET 2000');
:ask(:'p1' || 'ORDER BY at DESC OFFSET 2498');
:ask(:'p1' || 'ORDER BY at LIMIT 0');
:ask(:'p1' || 'ORDER BY at LIMIT NULL OFFSET 9999');
:ask(:'p1' || 'ORDER BY at LIMIT (SELECT 2)');
:ask(:'p1' || 'AND secs = 0 ORDER BY at LIMIT 2 OFFSET 1');
SELECT at FROM calls LIMIT -1;
SELECT at FROM calls OFFSET -1;

-- They stay above a qual that the executor checks, a sort, ties, and functions that multiply or count rows.
:ask(:'p1' || 'AND at + secs = 8 ORDER BY at LIMIT 1');
:ask(:'p1' || 'ORDER BY secs, at LIMIT 1');
:ask($$SELECT phone FROM calls ORDER BY phone FETCH FIRST 1 ROW WITH TIES$$);
:ask($$SELECT at, generate_series(1, 2) FROM calls ORDER BY phone, at DESC LIMIT 3$$);
:ask($$SELECT at, count(*) OVER () FROM calls ORDER BY phone, at DESC LIMIT 1$$);
CREATE TEMP SEQUENCE counter;
SELECT nextval('counter') FROM calls LIMIT 1 OFFSET 4;

-- A sort beneath a LIMIT gets only the rows that can be among its first, and blocks without any are passed over.
:twins('scores', 'k integer, falling integer, tied text, sparse numeric', $$rowkey 'k', blocksize '2kB'$$,
       $$SELECT i, -i, 't' || i % 1000, CASE WHEN i % 2000 > 0 THEN i % 777 / 4.0 END FROM generate_series(1, 5000) i$$);
:ask('SELECT k FROM scores ORDER BY falling DESC LIMIT 2 OFFSET 1');
:ask('SELECT k FROM scores WHERE sparse > 100 ORDER BY falling LIMIT 2');
:ask('SELECT k FROM scores ORDER BY tied, k DESC LIMIT 2');
:ask('SELECT k FROM scores ORDER BY sparse DESC, k DESC LIMIT 3');
:ask('SELECT k FROM scores ORDER BY sparse NULLS FIRST, k DESC LIMIT 1');
:ask('SELECT k FROM scores ORDER BY sparse DESC NULLS LAST, k LIMIT 1');
:ask('SELECT (SELECT k FROM scores WHERE k > i ORDER BY falling DESC LIMIT 1) FROM generate_series(1, 3) i');
SET plan_cache_mode = force_generic_plan;
PREPARE lowest(integer) AS SELECT count(*), sum(k) FROM (SELECT k FROM scores ORDER BY falling LIMIT $1) q;
EXECUTE lowest(2);
EXECUTE lowest(NULL);
RESET plan_cache_mode;

-- Not where more than the sort decides which rows count.
:ask('SELECT k FROM scores WHERE k + falling = k % 2 ORDER BY falling DESC LIMIT 1');
:ask('SELECT DISTINCT tied FROM scores ORDER BY tied LIMIT 2');
:ask('SELECT k, count(*) OVER () FROM scores ORDER BY falling LIMIT 1');
:ask('SELECT generate_series(3, k) FROM scores ORDER BY falling DESC LIMIT 1');

-- A LIMIT stays above a join.
:twins('nine', 'k integer', $$rowkey 'k'$$, 'SELECT generate_series(1, 9)');
CREATE TEMP TABLE only_nine AS SELECT 9 AS k;
ANALYZE only_nine;
:ask('SELECT k FROM nine JOIN only_nine USING (k) LIMIT 1');

-- Keyset paging.
:ask($$SELECT phone, at FROM calls WHERE phone > 'p1' OR (phone = 'p1' AND at < 2) ORDER BY phone, at DESC LIMIT 3$$);
:ask($$SELECT phone, at FROM calls WHERE phone >= 'p1' AND (phone > 'p1' OR at < 2) ORDER BY phone, at DESC LIMIT 3$$);
:twins('pairs', 'a integer, b integer', $$rowkey 'a, b'$$, 'SELECT * FROM generate_series(1, 30) a, generate_series(1, 30) b');
:ask('SELECT * FROM pairs WHERE (a, b) > (7, 29) ORDER BY a, b LIMIT 3');
:ask('SELECT * FROM pairs WHERE (a, b) < (7, 2) ORDER BY a DESC, b DESC LIMIT 3');

-- min and max read one row.
:ask('SELECT min(phone), max(phone) FROM calls');
:ask($$SELECT min(at), max(at) FROM calls WHERE phone = 'p3'$$);
:ask('SELECT max(k) FROM nine');
:ask($$SELECT max(at) FROM calls WHERE phone = 'none'$$);

-- Aggregates of nothing.
:ask($$SELECT count(*), sum(secs), avg(secs), min(secs), max(secs) FROM calls WHERE phone = 'none'$$);
:ask($$SELECT count(*) FROM calls WHERE phone = 'none' GROUP BY secs$$);

-- A qual on a later key column seeks from prefix to prefix, unless the prefixes are many.
:ask('SELECT phone FROM calls WHERE at = 77');
:ask($$SELECT phone, at FROM calls WHERE phone > 'p2' AND at BETWEEN 5 AND 6 ORDER BY phone DESC, at$$);
:ask('SELECT a FROM pairs WHERE b = 7');

-- So does DISTINCT.
:ask('SELECT DISTINCT phone FROM calls');
:ask('SELECT phone FROM calls GROUP BY phone ORDER BY phone DESC');
:ask('SELECT DISTINCT ON (phone) phone, at FROM calls ORDER BY phone, at DESC');
:ask('SELECT DISTINCT ON (phone) phone, at FROM calls WHERE secs = 3 ORDER BY phone DESC, at');
:ask('SELECT DISTINCT ON (phone) phone, at FROM calls ORDER BY phone, secs, at');
:ask('SELECT DISTINCT phone, secs FROM calls');

-- Two tables merge in key order, also where its directions differ.
SET enable_hashjoin = off;
SET enable_nestloop = off;
:ask('SELECT sum(x.secs * y.secs) FROM calls x JOIN calls y USING (phone, at)');
RESET enable_hashjoin;
RESET enable_nestloop;

-- Salt does not show in the order.
:twins('salted', 'a integer, b integer', $$rowkey 'a, b', salt_buckets '8'$$,
       'SELECT * FROM generate_series(1, 3) a, generate_series(1, 3000) b');
:ask('SELECT * FROM salted WHERE a > 1 ORDER BY a, b LIMIT 3');
:ask('SELECT * FROM salted WHERE a = 2 ORDER BY b DESC LIMIT 3 OFFSET 100');
:ask('SELECT DISTINCT a FROM salted');

-- A reversed key has no useful order, but the part after it has.
:twins('hosts', 'k text COLLATE "C", n integer', $$rowkey 'reverse(k), n'$$, $$VALUES ('az', 1), ('ba', 1), ('ba', 2)$$);
:ask('SELECT * FROM hosts ORDER BY k, n');
:ask($$SELECT * FROM hosts WHERE k = 'ba' ORDER BY n DESC$$);

-- An ordered scan includes the rows that came after the flush.
:twins('mixed', 'k integer', $$rowkey 'k'$$, 'VALUES (1), (3)');
INSERT INTO plain.mixed VALUES (2);
INSERT INTO fresh.mixed VALUES (2);
INSERT INTO flushed.mixed VALUES (2);
:ask('SELECT k FROM mixed ORDER BY k');
:ask('SELECT k FROM mixed ORDER BY k DESC');
:DROP_TWINS;
