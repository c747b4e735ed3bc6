-- INSERT and COPY are HBase's Put, inside PostgreSQL's transactions.
SET client_min_messages = warning;
CREATE SCHEMA write_puts;
SET search_path = write_puts;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FOREIGN TABLE t (k text, a int, b text OPTIONS (family 'other')) SERVER widecol OPTIONS (rowkey 'k');

-- A NULL writes nothing, and of two writes in one statement the later wins.
INSERT INTO t VALUES ('merged', 1, 'first'), ('bare', NULL, NULL);
SELECT widecol.flush('t');
INSERT INTO t VALUES ('merged', NULL, 'second'), ('twice', 1, 'kept'), ('twice', 2, NULL);
COPY t FROM stdin (FORMAT csv);
copied,1,one
copied,,two
\.
SELECT * FROM t ORDER BY k;

-- A deleted row's cells do not come back with its key.
DELETE FROM t WHERE k <> 'bare';
INSERT INTO t (k, a) VALUES ('merged', 3);
SELECT * FROM t ORDER BY k;

-- Savepoints.
BEGIN;
TRUNCATE t;
SAVEPOINT before_put;
INSERT INTO t VALUES ('1', 1, 'rolled back');
ROLLBACK TO before_put;
INSERT INTO t VALUES ('1', 2, NULL);
SAVEPOINT before_error;
INSERT INTO t SELECT i, 1 / (3 - i) FROM generate_series(1, 3) i;
ROLLBACK TO before_error;
DELETE FROM t;
ROLLBACK TO before_error;
INSERT INTO t VALUES ('2', 2, 'later');
COMMIT;
SELECT * FROM t ORDER BY k;

-- A cursor keeps its rows, and a rollback undoes everything, TRUNCATE too.
BEGIN;
DECLARE before_writes CURSOR FOR SELECT * FROM t ORDER BY k;
UPDATE t SET a = a + 1;
UPDATE t SET a = a + 1;
INSERT INTO t VALUES ('3', 3);
FETCH ALL before_writes;
CLOSE before_writes;
SELECT * FROM t ORDER BY k;
TRUNCATE t;
ROLLBACK;
SELECT * FROM t ORDER BY k;

-- A locking cursor passes over a row that its transaction has changed since, unless that was undone.
BEGIN;
INSERT INTO t VALUES ('3', 3), ('4', 4);
DECLARE locking CURSOR FOR SELECT * FROM t FOR UPDATE;
DELETE FROM t WHERE k = '3';
SAVEPOINT before_update;
UPDATE t SET a = 0 WHERE k = '2';
FETCH locking;
ROLLBACK TO before_update;
FETCH ALL locking;
ROLLBACK;

-- A generic plan, and EXPLAIN, which writes only with ANALYZE.
PREPARE bump(text) AS UPDATE t SET a = a + 1 WHERE k = $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE bump('1');
EXECUTE bump('2');
EXECUTE bump('1');
DO $$BEGIN EXECUTE 'EXPLAIN DELETE FROM t'; EXECUTE 'EXPLAIN ANALYZE UPDATE t SET a = a * 10'; END$$;
SELECT * FROM t ORDER BY k;

-- on_duplicate 'error'.
ALTER FOREIGN TABLE t OPTIONS (ADD on_duplicate 'error');
INSERT INTO t VALUES ('1', 0);
COPY t (k) FROM stdin;
4
3
4
\.
INSERT INTO t VALUES ('1', 0), ('3', 3) ON CONFLICT DO NOTHING;
SELECT * FROM t ORDER BY k;

-- The error shows the key only to those who may read it.
CREATE ROLE regress_blind_writer;
GRANT USAGE ON SCHEMA write_puts TO regress_blind_writer;
GRANT INSERT ON t TO regress_blind_writer;
SET ROLE regress_blind_writer;
INSERT INTO t VALUES ('1', 0);
RESET ROLE;
DROP OWNED BY regress_blind_writer;
DROP ROLE regress_blind_writer;

-- Bad input stores nothing.
COPY t (k) FROM PROGRAM $$printf '\357\273\277marked\n'$$;
COPY t (k) FROM PROGRAM $$printf '\357\273\277k\r\nheaded\r\n'$$ (FORMAT csv, HEADER);
INSERT INTO t (k) VALUES ('fine'), (repeat('k', 40000));
INSERT INTO t (k, b) VALUES ('large', repeat(repeat('b', 1024), 65537));
SELECT k FROM t ORDER BY k;

-- What PostgreSQL refuses on any foreign table; docs/transactions.md has what to write instead.
\set VERBOSITY sqlstate
INSERT INTO t VALUES ('1') ON CONFLICT (k) DO NOTHING;
MERGE INTO t USING (VALUES ('1')) s (k) ON t.k = s.k WHEN MATCHED THEN DELETE;
CREATE TABLE referring (k text REFERENCES t (k));
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
COPY t TO stdout;
BEGIN;
DECLARE walk CURSOR FOR SELECT * FROM t FOR UPDATE;
FETCH walk;
DELETE FROM t WHERE CURRENT OF walk;
ROLLBACK;
DELETE FROM t WHERE ctid = '(0,1)';
DELETE FROM t RETURNING ctid;
SELECT count(*) FROM t;

DROP SCHEMA write_puts CASCADE;
