-- UPDATE, DELETE, TRUNCATE and ON CONFLICT do what they do on an ordinary table.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/oracle.sql
\set ECHO all
CALL make('t', $$k int, v int, w text DEFAULT 'w'$$, 'k');
SELECT same($$INSERT INTO t (k, v) SELECT i, 10 * i FROM generate_series(1, 4) i RETURNING *$$);
SELECT same($$UPDATE t SET v = v + 1 WHERE k = 2$$);
SELECT same($$UPDATE t SET v = 0 WHERE k = 9$$);
SELECT same($$UPDATE t SET w = upper(w) WHERE v > 25 RETURNING k, v, w, t, tableoid::regclass$$);
SELECT same($$UPDATE t SET (v, w) = (SELECT t.k, 'sub') WHERE k = 1$$);
SELECT same($$UPDATE t SET w = DEFAULT WHERE k = 1$$);
SELECT same($$UPDATE t SET v = v WHERE k = 3 RETURNING w$$);
SELECT same($$UPDATE t SET v = v WHERE k = 3 RETURNING (SELECT t.w || i FROM generate_series(1, 1) i)$$);
SELECT same($$UPDATE t SET v = i FROM generate_series(30, 30) i WHERE k = 3 RETURNING w, i$$);

-- A row outlives its last cell.
SELECT same($$UPDATE t SET v = NULL WHERE k = 1$$);
SELECT same($$UPDATE t SET w = NULL WHERE k = 1$$);
SELECT same($$UPDATE t SET v = 1 WHERE k = 1$$);

-- Moving a row.
SELECT same($$UPDATE t SET k = 5 WHERE k = 4 RETURNING *$$);
SELECT same($$UPDATE t SET k = 3 WHERE k = 5$$);
SELECT same($$UPDATE t SET k = NULL WHERE k = 5$$);
SELECT same($$UPDATE t SET k = k$$);
SELECT same($$UPDATE t SET k = k + 10, v = v + 1$$);
SELECT same($$UPDATE t SET k = 1$$);
SELECT same($$UPDATE t SET k = k - 10$$);

SELECT same($$DELETE FROM t WHERE k = 2 RETURNING *$$);
SELECT same($$INSERT INTO t VALUES (2, NULL, NULL)$$);
SELECT same($$INSERT INTO t VALUES (2, 2, 'old'), (4, 4, 'new'), (4, 44, 'twice') ON CONFLICT DO NOTHING RETURNING *$$);
SELECT same($$SELECT * FROM t WHERE k > 2 ORDER BY v LIMIT 2 FOR UPDATE$$, NULL);
SELECT same($$SELECT a.k, b.v FROM t a JOIN t b ON b.k = a.k + 1 FOR SHARE OF a FOR UPDATE OF b$$, NULL);
SELECT same($$SELECT a.k, b.v FROM t a LEFT JOIN t b ON b.k = a.k + 1 FOR UPDATE OF a$$, NULL);
SELECT same($$DELETE FROM t WHERE k IN (SELECT k FROM t ORDER BY k DESC LIMIT 2 FOR UPDATE SKIP LOCKED)$$);

-- A failure takes back the rows before it.
SELECT same($$UPDATE t SET v = 6 / (3 - k)$$);
SELECT same($$TRUNCATE t$$);

-- Joined writes, under each join method. A row that joins twice is written once.
SELECT same($$INSERT INTO t SELECT i, 0, '' FROM generate_series(1, 9) i$$, NULL);
CREATE TABLE picks AS SELECT unnest(ARRAY[1, 2, 2, 1]) AS k;
CREATE FUNCTION joined(method text, n int) RETURNS SETOF text LANGUAGE sql AS $f$
    SELECT set_config('enable_' || m, (m = method)::text, true) FROM unnest('{nestloop,hashjoin,mergejoin}'::text[]) m;
    SELECT same(statement, 'SELECT k, v FROM t') FROM unnest(ARRAY[
        format('UPDATE t SET v = v + n FROM (SELECT k, count(*) n FROM picks GROUP BY k) p WHERE t.k = p.k + %s', n),
        format('UPDATE t SET v = v + 1 FROM picks p WHERE t.k = p.k + %s', n),
        format('DELETE FROM t USING picks p WHERE t.k = p.k + %s AND p.k = 1', n),
        format('DELETE FROM t USING (SELECT k FROM picks GROUP BY k) p WHERE t.k = p.k + %s', n)]) statement
$f$;
SELECT joined('nestloop', 0);
SELECT joined('hashjoin', 3);
SELECT joined('mergejoin', 6);
SELECT same($$UPDATE t SET v = v + 1 FROM unnest('{6,9,3,6,3,9}'::int[]) i WHERE k = i + 0$$);
SELECT same($$UPDATE t SET v = other.k FROM t other WHERE other.k = t.k + 3$$);

-- Data-modifying CTEs share one snapshot, and each row is written by one of them.
SELECT same($$WITH gone AS (DELETE FROM t WHERE k = 3 RETURNING *) INSERT INTO t SELECT k + 1, v FROM gone RETURNING k$$);
SELECT same($$WITH gone AS (DELETE FROM t WHERE k = 4 RETURNING *) INSERT INTO t SELECT k, 44 FROM gone RETURNING k$$);
SELECT same($$WITH more AS (UPDATE t SET v = v + 1 RETURNING k) SELECT t.* FROM more JOIN t USING (k)$$);
SELECT same($$WITH more AS (UPDATE t SET v = -1 WHERE k < 9 RETURNING k) UPDATE t SET v = -2 WHERE k > 4 RETURNING k$$);
SELECT same($$WITH more AS (UPDATE t SET v = 7 RETURNING k) DELETE FROM t WHERE k IN (TABLE more) RETURNING k$$);
SELECT same($$WITH unread AS (INSERT INTO t VALUES (1, 1)) SELECT count(*) FROM t$$);
SELECT same($$WITH first AS (INSERT INTO t VALUES (2, 2) RETURNING k)
              INSERT INTO t SELECT k, 3 FROM first ON CONFLICT DO NOTHING RETURNING k$$);

-- Half a key names no row.
CALL make('pairs', 'a int, b int, v int', 'a, b');
SELECT same($$INSERT INTO pairs VALUES (7, 1, 0), (7, 2, 0)$$, NULL);
SELECT same($$UPDATE pairs SET v = 1 WHERE b = 2$$, 'TABLE pairs');
SELECT same($$DELETE FROM pairs WHERE b = 2$$, 'TABLE pairs');

-- Equal keys that print differently.
CALL make('prices', 'k numeric, v int', 'k', $$on_duplicate 'error'$$);
SELECT same($$INSERT INTO prices VALUES (1.0, 1), (2.50, 2)$$, 'TABLE prices');
SELECT same($$INSERT INTO prices VALUES (1.00, 3)$$, 'TABLE prices');
SELECT same($$INSERT INTO prices VALUES (3, 3), (4, 4), (3, 5)$$, 'TABLE prices');
SELECT same($$UPDATE prices SET k = 1.000 WHERE k = 1$$, 'TABLE prices');
SELECT same($$UPDATE prices SET k = k + 1 WHERE k = 2.5$$, 'TABLE prices');

-- Statements that outgrow the write buffer never meet their own output.
SET widecol.write_buffer = '256kB';
\set sums '''SELECT count(*), sum(k), sum(v), count(DISTINCT w) FROM t'''
SELECT same($$TRUNCATE t; INSERT INTO t SELECT i, i, md5(i::text) FROM generate_series(1, 4000) i$$, :sums);
SELECT same($$INSERT INTO t SELECT k + 4000, v, w FROM t$$, :sums);
SELECT same($$UPDATE t SET v = v + 1, w = w || k % 3 FROM generate_series(1, 12000) i WHERE k = i * 7919 % 8000$$, :sums);
SELECT same($$UPDATE t SET k = k + 8000 WHERE k % 2 = 0$$, :sums);
SELECT same($$INSERT INTO t SELECT i * 7919 % 9000, 1 FROM generate_series(1, 12000) i ON CONFLICT DO NOTHING$$, :sums);
SELECT same($$DELETE FROM t WHERE v % 3 > 0$$, :sums);

DROP SCHEMA ordinary, fresh, flushed, oracle CASCADE;
