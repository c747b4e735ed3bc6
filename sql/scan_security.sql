-- What a scan does not give away.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
SET twins.labels = 'Rowkey Ranges, Storage Filter, Filter';
CREATE ROLE regress_scan_reader;
GRANT USAGE ON SCHEMA flushed TO regress_scan_reader;
CREATE TABLE notes (k text COLLATE "C", owner name, body text) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE all_notes PARTITION OF notes DEFAULT SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO notes VALUES ('mine', 'regress_scan_reader', 'open'), ('secret', 'postgres', 'hidden');
SELECT FROM widecol.flush('all_notes');
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (lower(owner) = current_user);
CREATE VIEW own_notes WITH (security_barrier) AS SELECT * FROM all_notes WHERE lower(owner) = current_user;
GRANT SELECT ON notes, own_notes TO regress_scan_reader;
CREATE FUNCTION peek(seen text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 0.001 AS
    $$BEGIN RAISE WARNING 'saw %', seen; RETURN true; END$$;

-- A qual that can leak runs after the policy or the barrier; a leakproof one still narrows the scan.
SET ROLE regress_scan_reader;
SELECT k FROM notes WHERE peek(body);
SELECT k FROM own_notes WHERE peek(body);
EXPLAIN (COSTS OFF) SELECT k FROM notes WHERE k LIKE 's%' AND body ~ 'hid';
EXPLAIN (COSTS OFF) SELECT k FROM own_notes WHERE k LIKE 's%' AND body ~ 'hid';
EXPLAIN (COSTS OFF) SELECT k FROM notes WHERE k = 'secret';
SELECT count(*) FROM notes WHERE k = 'secret';

-- This pattern fails on a value that begins with "hid".
SELECT k FROM notes WHERE body LIKE 'hid\';
RESET ROLE;

-- A row has no ctid.  The planner's own uses of one, for the sake of other partitions, are harmless.
SELECT ctid FROM all_notes;
SELECT k FROM notes WHERE xmin = '1';
DELETE FROM all_notes WHERE ctid = '(0,0)';
SELECT tableoid::regclass, k FROM notes ORDER BY k FOR UPDATE;

DROP OWNED BY regress_scan_reader;
DROP ROLE regress_scan_reader;
:DROP_TWINS;
