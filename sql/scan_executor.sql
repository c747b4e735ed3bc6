-- Rescans, parameters, joins, cursors, projection and parallel scans.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
SET twins.labels = 'Rowkey Ranges, Limit, Rows Examined';
:twins('nine', 'k integer', $$rowkey 'k'$$, 'SELECT generate_series(1, 9)');
:twins('calls', 'phone integer, at integer, secs integer', $$rowkey 'phone, at DESC', splits '50, 100, 150'$$,
       'SELECT phone, at, at % 7 FROM generate_series(1, 200) phone, generate_series(1, 100) at');

-- A rescan starts afresh, with the new values.
:ask('SELECT (SELECT count(*) FROM nine WHERE k <= i) FROM generate_series(1, 3) i');
:ask('SELECT i, k FROM generate_series(1, 3) i JOIN nine ON k <= i');
:ask('SELECT i, ARRAY(SELECT k FROM nine ORDER BY k LIMIT i OFFSET i) FROM generate_series(1, 3) i');

-- Generic plans.
SET plan_cache_mode = force_generic_plan;
PREPARE above(integer) AS SELECT k FROM nine WHERE k > $1 ORDER BY k LIMIT $2;
EXECUTE above(7, 5);
EXECUTE above(2, 1);
EXECUTE above(NULL, NULL);
EXPLAIN (COSTS OFF) EXECUTE above(2, 1);
RESET plan_cache_mode;
CREATE FUNCTION pg_temp.count_above(n integer) RETURNS bigint LANGUAGE plpgsql AS
    'BEGIN RETURN (SELECT count(*) FROM nine WHERE k > n); END';
SELECT array_agg(pg_temp.count_above(i)) FROM generate_series(1, 8) i;

-- One seek for each outer row.
CREATE TEMP TABLE wanted AS SELECT i * 40 AS phone, i AS at FROM generate_series(1, 3) i;
ANALYZE wanted;
:ask('SELECT secs FROM wanted JOIN calls USING (phone, at)');
:ask('SELECT c.at FROM wanted w JOIN calls c ON c.phone = w.phone AND c.at < w.at');
:ask('SELECT w.at, c.secs FROM wanted w LEFT JOIN calls c ON c.phone = w.phone * 2 AND c.at = 5');
:ask('SELECT * FROM wanted w, LATERAL (SELECT at FROM calls WHERE phone = w.phone ORDER BY at DESC LIMIT 1) newest');
:ask('SELECT phone FROM wanted w WHERE EXISTS (SELECT FROM calls c WHERE c.phone = w.phone)');

-- A merge join needs no sort.
SET twins.labels = 'Order';
SET enable_hashjoin = off;
SET enable_nestloop = off;
:ask('SELECT k, at FROM nine JOIN calls ON phone = k WHERE secs = 0');
RESET enable_hashjoin;
RESET enable_nestloop;

-- A cursor scrolls, and keeps its snapshot.
BEGIN;
DECLARE scrolling SCROLL CURSOR FOR SELECT k FROM nine ORDER BY k DESC LIMIT 5;
DELETE FROM nine;
FETCH 2 FROM scrolling;
FETCH LAST FROM scrolling;
FETCH BACKWARD 2 FROM scrolling;
ROLLBACK;

-- Only the families that a query names are read, and a row exists whichever those are.
SET twins.labels = 'Families, Qualifiers, Blocks Read';
:twins('wide', $$k integer, v integer OPTIONS (family 'a'), w text OPTIONS (family 'b'),
                 tags jsonb OPTIONS (family 'tags', qualifier '*')$$, $$rowkey 'k'$$,
       $$VALUES (1, NULL, 'x', '{"a": 1, "b": [2]}'::jsonb), (2, 7, NULL, '{}')$$);
:ask('SELECT v FROM wide');
:ask('SELECT k FROM wide');
:ask('SELECT w FROM wide WHERE v = 7');
:ask('SELECT wide FROM wide WHERE k = 2');

-- Lookups in a map read their cells alone, unless the query also uses the map as a whole.
:ask($$SELECT tags ->> 'a', tags -> 'b' -> 0, tags ? 'c', tags['a'] FROM wide$$);
:ask($$SELECT tags ->> 'a' FROM wide WHERE length(tags::text) > 10$$);
:ask($$SELECT tags ->> 'a', (SELECT count(*) FROM jsonb_each(tags)) FROM wide$$);
:ask($$SELECT tags ->> 'a', key FROM wide, jsonb_each(tags)$$);
:ask($$SELECT tags ->> 'a', n FROM wide, LATERAL (SELECT length(tags::text) AS n OFFSET 0) whole$$);
:ask($$SELECT x.tags ->> 'a' FROM wide x JOIN wide y ON x.tags @> y.tags WHERE y.tags ->> 'a' = '1'$$);
SET plan_cache_mode = force_generic_plan;
PREPARE lookup(text, text) AS SELECT tags ->> $1, tags ->> $2 FROM wide WHERE k = 1;
EXECUTE lookup('a', 'a');
EXECUTE lookup(NULL, 'b');
RESET plan_cache_mode;
:twins('fat', $$k integer, tags jsonb OPTIONS (family 'tags', qualifier '*')$$, $$rowkey 'k'$$,
       $$SELECT 1, jsonb_object_agg('k' || i, md5(i::text)) FROM generate_series(1, 10000) i$$);
:ask($$SELECT left(tags ->> 'k5000', 6) FROM fat$$);

-- A row lock reads no more than the query does.
SET twins.labels = 'Families';
:ask('SELECT FROM fat WHERE k = 1 FOR UPDATE');
:ask($$SELECT k FROM fat WHERE tags ->> 'k1' IS NOT NULL FOR SHARE$$);
:ask('SELECT length(fat::text) FROM fat FOR UPDATE');
SET twins.labels = 'Families, Qualifiers, Blocks Read';

-- Blocks are skipped by their bounds only where no row passes.
:twins('floats', 'k integer, v float8', $$rowkey 'k'$$, 'VALUES (1, 0), (2, 0.25), (3, 0.5)');
:ask('SELECT v FROM floats WHERE v > 0');
:ask('SELECT v FROM floats WHERE v > 0.5');

-- widecol.as_of holds for ranges, order and limits, in a plan made before it was set too.
CREATE FOREIGN TABLE prices (k integer, price integer, since timestamptz) SERVER widecol
    OPTIONS (rowkey 'k', timestamp_column 'since', versions '3');
INSERT INTO prices VALUES (1, 10, '2020-01-01'), (1, 11, '2022-01-01'), (2, 20, '2022-01-01');
PREPARE last_price AS SELECT k, price FROM prices WHERE k > 0 ORDER BY k DESC LIMIT 1;
EXECUTE last_price;
SET widecol.as_of = '2021-01-01';
EXECUTE last_price;
RESET widecol.as_of;

-- Rows that fail a qual of the executor's cost no block of another family.
:twins('two', $$k integer, v integer, note text OPTIONS (family 'notes')$$, $$rowkey 'k', blocksize '2kB'$$,
       'SELECT i, i * 7, md5(i::text) FROM generate_series(1, 3000) i');
CREATE FUNCTION pg_temp.blocks(query text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN plan -> 0 -> 'Plan' -> 'Blocks Read';
END $$;
SELECT pg_temp.blocks('SELECT note FROM two WHERE v + 1 = 8') - pg_temp.blocks('SELECT v FROM two WHERE v + 1 = 8');
SET twins.labels = 'Rows Removed by Filter';
:ask('SELECT note FROM two WHERE v + 1 = 8');
:ask('SELECT note || k FROM two WHERE (v + k) % 400 < k / 10 ORDER BY k DESC');

-- An index shows NULL for an included cell that is deleted, whether or not the index is flushed.
CREATE FOREIGN TABLE covered (k integer, a integer, b integer) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO covered SELECT i, i, i FROM generate_series(1, 5000) i;
SELECT FROM widecol.create_index('covered', 'by_a', '{a}', include => '{b}');
SELECT FROM widecol.indexes, widecol.flush(index_table) WHERE table_name = 'covered'::regclass;
UPDATE covered SET b = NULL WHERE k = 7;
EXPLAIN (COSTS OFF) SELECT k, b FROM covered WHERE a = 7;
SELECT k, b FROM covered WHERE a = 7;
SELECT FROM widecol.indexes, widecol.flush(index_table) WHERE table_name = 'covered'::regclass;
SELECT k, b FROM covered WHERE a = 7;

-- Workers share out the blocks, and each row is read once.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET twins.labels = 'Parallel Aware, Rows Examined';
:ask('SELECT sum(phone * at + secs) FROM calls');
:ask('SELECT phone, at FROM calls WHERE (phone < 3 OR phone > 60) AND phone * at = 200');
SET parallel_leader_participation = off;
:ask('SELECT sum(phone * at + secs) FROM calls WHERE secs < 3');

-- They see what their transaction has written.
BEGIN;
DELETE FROM calls WHERE phone > 10;
INSERT INTO calls VALUES (500, 1, 0);
SELECT sum(phone + 0) FROM calls;
ROLLBACK;
:DROP_TWINS;
