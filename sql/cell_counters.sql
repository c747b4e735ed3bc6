-- Counters: INSERT adds, and never wraps.
SET client_min_messages = warning;
CREATE SCHEMA cell_counters;
SET search_path = cell_counters;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FOREIGN TABLE t (k text, n bigint OPTIONS (counter 'true'), label text) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO t VALUES ('a', 1, 'first'), ('a', 2, NULL), ('b', NULL, 'no count');
SELECT widecol.flush('t');
INSERT INTO t VALUES ('a', -10, 'second'), ('c', 0, NULL);
COPY t (k, n) FROM stdin;
a	100
a	100
\.
INSERT INTO t VALUES ('a', 1000) ON CONFLICT DO NOTHING;
BEGIN;
INSERT INTO t VALUES ('a', 1000);
ROLLBACK;
SELECT * FROM t ORDER BY k;
SELECT sum(n) FROM t WHERE n > 0;

-- UPDATE sets a counter, and NULL or DELETE starts it again.
UPDATE t SET n = n * 2 WHERE k = 'a' RETURNING n;
UPDATE t SET n = NULL WHERE k = 'c';
INSERT INTO t VALUES ('a', 1), ('b', 1), ('c', 1);
DELETE FROM t WHERE k = 'b';
INSERT INTO t VALUES ('b', 5);
UPDATE t SET k = 'moved' WHERE k = 'a';
INSERT INTO t VALUES ('moved', 1);
SELECT widecol.compact('t', major => true);
SELECT * FROM t ORDER BY k;

-- Overflow.
INSERT INTO t VALUES ('high', 9223372036854775806), ('low', -9223372036854775808);
INSERT INTO t VALUES ('high', 1);
INSERT INTO t VALUES ('high', 1);
INSERT INTO t VALUES ('low', -1);
INSERT INTO t VALUES ('twice', 9223372036854775807), ('twice', 1);
INSERT INTO t VALUES ('b', 1), ('b', 1), ('low', 8);
SELECT * FROM t ORDER BY k;
TRUNCATE t;
INSERT INTO t VALUES ('set', 1);
UPDATE t SET n = 9223372036854775807;
INSERT INTO t VALUES ('set', 1);
TABLE t;

-- A CHECK holds for the sum, and each sum is a version.
CREATE FOREIGN TABLE stock (k text, n bigint OPTIONS (counter 'true') CHECK (n BETWEEN 0 AND 10))
    SERVER widecol OPTIONS (rowkey 'k', versions '3');
CREATE FOREIGN TABLE stock_cells (k text, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'stock');
INSERT INTO stock VALUES ('a', 4);
INSERT INTO stock VALUES ('a', 4);
INSERT INTO stock VALUES ('a', 4);
INSERT INTO stock VALUES ('a', -3);
INSERT INTO stock VALUES ('a', -6);
INSERT INTO stock VALUES ('b', -1);
SELECT value FROM stock_cells;

-- A cell put sets it.
INSERT INTO stock_cells VALUES ('a', 'cf', 'n', NULL, '2');
INSERT INTO stock VALUES ('a', 1);
SELECT value FROM stock_cells;

-- Many amounts for one row in one statement.
INSERT INTO stock SELECT 'b', CASE i % 3 WHEN 0 THEN -2 ELSE 1 END FROM generate_series(1, 302) i;
SELECT n FROM stock WHERE k = 'b';

DROP SCHEMA cell_counters CASCADE;
