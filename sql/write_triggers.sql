-- Triggers and volatile functions fire and see as they do on an ordinary table.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/oracle.sql
\set ECHO all
CALL make('t', 'k int, v int, w text', 'k');
CALL everywhere('CREATE TABLE log (n serial, entry text)');
CREATE FUNCTION logged() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    entries text := (SELECT string_agg(entry, '; ' ORDER BY n) FROM log);
BEGIN
    DELETE FROM log;
    RETURN entries;
END $$;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log (entry) SELECT concat_ws(' ', TG_WHEN, TG_LEVEL, OLD, NEW, 'sees', count(*), sum(v)) FROM t;
    RETURN coalesce(NEW, OLD);
END $$;
CALL everywhere($$
    CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH STATEMENT EXECUTE FUNCTION note();
    CREATE TRIGGER b BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER c AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER d AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH STATEMENT EXECUTE FUNCTION note()$$);
SELECT same($$INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')$$, 'SELECT logged()');
SELECT same($$INSERT INTO t VALUES (2, 0, 'x'), (3, 3, 'c') ON CONFLICT DO NOTHING$$, 'SELECT logged()');
SELECT same($$UPDATE t SET v = v * 10 WHERE k < 3$$, 'SELECT logged()');
SELECT same($$UPDATE t SET k = 4 WHERE k = 3$$, 'SELECT logged()');
SELECT same($$DELETE FROM t WHERE k > 1$$, 'SELECT logged()');
CALL everywhere('DROP TRIGGER a ON t; DROP TRIGGER b ON t; DROP TRIGGER c ON t; DROP TRIGGER d ON t');

-- A BEFORE trigger can change a column that is not assigned, change the key, or skip the row.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.w := CASE WHEN NEW.v > 0 THEN 'was ' || coalesce(OLD.v, 0) END;
    NEW.k := CASE WHEN NEW.v = 99 THEN 99 ELSE NEW.k END;
    RETURN CASE WHEN NEW.v < 0 THEN NULL ELSE NEW END;
END $$;
CALL everywhere('CREATE TRIGGER meddle BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION meddle()');
SELECT same($$INSERT INTO t VALUES (2, 2), (3, -3), (4, 4) RETURNING *$$);
SELECT same($$UPDATE t SET v = v - 4 RETURNING *$$);
SELECT same($$UPDATE t SET v = 99 WHERE k = 4$$);
CALL everywhere('DROP TRIGGER meddle ON t');

-- Triggers that write their own table.
CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_trigger_depth() = 1 THEN
        EXECUTE TG_ARGV[0] USING coalesce(NEW.k, OLD.k);
    END IF;
    RETURN coalesce(NEW, OLD);
END $$;
CREATE FUNCTION with_trigger(event text, action text, statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL everywhere(format('CREATE OR REPLACE TRIGGER run %s ON t FOR EACH ROW EXECUTE FUNCTION run(%L)', event, action));
    RETURN same(statement, 'SELECT k, v FROM t');
END $$;
SELECT with_trigger('AFTER INSERT', 'UPDATE t SET v = v + 100 WHERE k = $1', 'INSERT INTO t VALUES (3, 3), (4, 4)');
SELECT with_trigger('BEFORE INSERT', 'DELETE FROM t WHERE k = $1 - 1', 'INSERT INTO t VALUES (5, 5), (6, 6)');
SELECT with_trigger('AFTER UPDATE', 'UPDATE t SET v = -v WHERE k = $1', 'UPDATE t SET v = k WHERE k < 3');
SELECT with_trigger('BEFORE UPDATE', 'UPDATE t SET v = v + 1 WHERE k = 99', 'UPDATE t SET v = k WHERE k < 9');
SELECT with_trigger('BEFORE UPDATE', 'UPDATE t SET v = v + 10 WHERE k = $1 - 1', 'UPDATE t SET v = 0 WHERE k IN (1, 2)');
SELECT with_trigger('BEFORE UPDATE', 'UPDATE t SET v = 0 WHERE k = $1', 'UPDATE t SET v = 1');
SELECT with_trigger('BEFORE UPDATE', 'DELETE FROM t WHERE k <> $1', 'UPDATE t SET v = 1');
SELECT with_trigger('BEFORE DELETE', 'UPDATE t SET v = 0 WHERE k = $1', 'DELETE FROM t');
SELECT with_trigger('AFTER DELETE', 'INSERT INTO t VALUES ($1, -1)', 'DELETE FROM t WHERE k < 3');
CALL everywhere('DROP TRIGGER run ON t');

-- A volatile function sees the rows that its statement has written so far, and a stable one does not.
CREATE FUNCTION seen() RETURNS bigint VOLATILE LANGUAGE plpgsql AS $$BEGIN RETURN count(*) FROM t; END$$;
CREATE FUNCTION seen_at_start(int) RETURNS bigint STABLE LANGUAGE plpgsql AS $$BEGIN RETURN count(*) FROM t; END$$;
SELECT same($$TRUNCATE t; INSERT INTO t SELECT i, seen(), seen_at_start(i) FROM generate_series(1, 3) i$$);
SELECT same($$DELETE FROM t WHERE k > 1 RETURNING seen(), seen_at_start(k)$$);

-- A subtransaction that reads those rows and fails must not take them with it.
CREATE FUNCTION seen_then_fail(doomed text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    n := count(*) FROM t;
    EXECUTE doomed;
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RETURN n;
END $$;
SELECT same($$INSERT INTO t SELECT i, seen_then_fail('SELECT') FROM generate_series(2, 4) i$$);
SELECT same($$INSERT INTO t SELECT i, seen_then_fail('DELETE FROM t') FROM generate_series(5, 7) i$$);
SELECT same($$UPDATE t SET v = seen_then_fail('UPDATE t SET w = 1')$$);

-- Nor do parallel workers miss them.
CREATE FUNCTION seen_in_parallel() RETURNS bigint LANGUAGE plpgsql
SET parallel_setup_cost = 0 SET parallel_tuple_cost = 0 SET min_parallel_table_scan_size = 0
SET parallel_leader_participation = off AS $$
DECLARE
    n bigint;
BEGIN
    EXECUTE 'SELECT count(*) FROM t WHERE k % 1 = 0' INTO n;
    RETURN n;
END $$;
SELECT same($$INSERT INTO t SELECT i, seen_in_parallel() FROM generate_series(8, 9) i RETURNING k, v$$, NULL);

DROP SCHEMA ordinary, fresh, flushed, oracle CASCADE;
