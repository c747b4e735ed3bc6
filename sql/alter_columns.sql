-- ALTER does to a widecol table what it does to an ordinary one, with flushed and with fresh rows.
CREATE SCHEMA alter_columns;
SET search_path = alter_columns;
SET timezone = 'UTC';
SET datestyle = 'ISO';
\pset format unaligned
\pset tuples_only on

CREATE FOREIGN TABLE wide (k integer, a integer, b text OPTIONS (family 'f')) SERVER widecol OPTIONS (rowkey 'k');
CREATE TABLE plain (k integer, a integer, b text);

-- Runs the statement on both tables, named %s, and compares the outcomes and the rows.
CREATE FUNCTION both_do(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcomes text[];
    name text;
    differences bigint;
BEGIN
    FOREACH name IN ARRAY '{plain, wide}'::text[] LOOP
        BEGIN
            EXECUTE format(statement, name);
            outcomes := outcomes || 'done'::text;
        EXCEPTION WHEN OTHERS THEN
            outcomes := outcomes || (SQLSTATE || ' ' || replace(SQLERRM, name, 't'));
        END;
    END LOOP;
    EXECUTE 'SELECT count(*) FROM (SELECT p::text FROM plain p) p FULL JOIN (SELECT w::text FROM wide w) w ON p = w
             WHERE p IS NULL OR w IS NULL' INTO differences;
    RETURN CASE WHEN outcomes[1] <> outcomes[2] THEN 'WRONG: ' || outcomes::text
                WHEN differences > 0 THEN 'WRONG ROWS' ELSE outcomes[1] END;
END $$;
CREATE FUNCTION both_alter(action text) RETURNS text RETURN both_do('ALTER TABLE %s ' || action);

SELECT both_do($$INSERT INTO %s VALUES (1, 1, 'one'), (2, NULL, 'two'), (3, NULL, NULL)$$);
SELECT FROM widecol.flush('wide');
SELECT both_do($$INSERT INTO %s VALUES (4, 40000, 'four'), (5, 5, NULL)$$);

-- A default is written into the rows that are there, and a real NULL stays NULL.
SELECT both_alter('ADD c integer DEFAULT 5, ADD n serial');
SELECT both_do('UPDATE %s SET c = NULL WHERE k IN (1, 4)');
SELECT both_do('INSERT INTO %s (k, c) VALUES (6, NULL)');
SELECT FROM widecol.flush('wide'), widecol.compact('wide', true);
SELECT k, c FROM wide ORDER BY k;
SELECT both_alter('ADD d integer, ALTER d SET DEFAULT 6, ADD e integer DEFAULT 7, ALTER e SET DEFAULT 8');
SELECT both_alter('ADD IF NOT EXISTS e integer DEFAULT 9');
SELECT both_alter('ADD g integer GENERATED ALWAYS AS (k * 10 + c) STORED');
SELECT both_alter('ADD z integer NOT NULL');
SELECT both_alter('ADD z integer DEFAULT 0 CHECK (z > 0)');
SELECT * FROM wide ORDER BY k;

-- A dropped column's cells never come back, and the rows that had no other cell stay.
SELECT both_alter('DROP g, DROP n, DROP e, DROP d, DROP c');
SELECT both_alter('ADD c integer');
SELECT both_alter('RENAME a TO old_a');
SELECT both_alter('ADD a text');
SELECT both_alter($$DROP c, DROP a, ADD a text DEFAULT 'new'$$);
SELECT both_alter('DROP a');
SELECT both_alter('RENAME old_a TO a');
SELECT both_alter('RENAME k TO "The, Key"');
SELECT both_do('DELETE FROM %s WHERE "The, Key" = 6');
SELECT both_alter('RENAME "The, Key" TO k');
SELECT both_do('SELECT widecol.flush(''wide''), widecol.compact(''wide'', true)');

-- Types are converted.
SELECT both_alter('ALTER a TYPE ' || type)
FROM unnest('{smallint, bigint, "numeric(7, 2)", "numeric(4, 2)", float8, integer, text, varchar(4), varchar(8)}'::text[]) type;
SELECT both_alter('ALTER b TYPE char(6)');
SELECT * FROM wide ORDER BY k;

-- There is no USING, so text is read as any type.
ALTER FOREIGN TABLE wide ALTER a TYPE date;
ALTER FOREIGN TABLE wide ALTER a TYPE integer;
ALTER TABLE plain ALTER a TYPE integer USING a::integer;
ALTER FOREIGN TABLE wide ALTER a TYPE date;

-- Constraints are checked against the rows that are there.
SELECT both_alter('ALTER a SET NOT NULL');
SELECT both_alter('ALTER k SET NOT NULL, ADD CHECK (a > 0)');
SELECT both_alter('ADD CONSTRAINT small CHECK (a < 10)');
SELECT both_alter('ADD CONSTRAINT small CHECK (a < 10) NOT VALID');
SELECT both_alter('VALIDATE CONSTRAINT small');
SELECT both_do('DELETE FROM %s WHERE a >= 10');
SELECT both_alter('VALIDATE CONSTRAINT small');

-- What only later versions of PostgreSQL can do; earlier ones refuse it for both tables.
SELECT both_alter(action) !~ '^WRONG' FROM unnest(ARRAY[
    'ADD s integer GENERATED ALWAYS AS (a + 1) STORED', 'ALTER s SET EXPRESSION AS (nullif(k, 1))',
    'ADD CONSTRAINT filled NOT NULL s NOT VALID', 'VALIDATE CONSTRAINT filled', 'ALTER s DROP EXPRESSION', 'DROP s',
    'ADD v integer GENERATED ALWAYS AS (a * 2) VIRTUAL', 'ALTER v SET NOT NULL', 'ADD CHECK (v < 5)',
    'ADD CHECK (v < 5) NOT ENFORCED', 'DROP v'
]) action;

-- A change rolls back.
BEGIN;
SELECT both_alter('DROP b, ALTER a TYPE numeric, ADD c integer DEFAULT 1');
ROLLBACK;
SELECT both_alter('ADD c text');
SELECT * FROM wide ORDER BY k;

-- Stored keys stay as they are.
ALTER FOREIGN TABLE wide DROP k;
ALTER FOREIGN TABLE wide ALTER k TYPE bigint;
\set VERBOSITY terse
ALTER FOREIGN TABLE wide OPTIONS (SET rowkey 'k DESC');
ALTER FOREIGN TABLE wide OPTIONS (SET rowkey 'k, a');
ALTER FOREIGN TABLE wide OPTIONS (ADD salt_buckets '4');
\set VERBOSITY default
TRUNCATE wide;
ALTER FOREIGN TABLE wide ALTER k TYPE varchar(3), OPTIONS (SET rowkey 'k DESC', ADD salt_buckets '4');
INSERT INTO wide (k) VALUES ('a'), ('B');
ALTER FOREIGN TABLE wide ALTER k TYPE text;
SELECT k, pg_collation_for(k) FROM wide ORDER BY k;

-- Changes that arrive through a parent
CREATE TABLE parted (k integer, v integer) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10) SERVER widecol OPTIONS (rowkey 'k');
CREATE FOREIGN TABLE rest PARTITION OF parted DEFAULT SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO parted VALUES (1, 1), (100, NULL);
ALTER TABLE parted ADD c text DEFAULT 'added', ALTER v TYPE numeric(3, 1);
ALTER TABLE parted RENAME k TO key;
ALTER TABLE parted ALTER v SET NOT NULL;
SELECT * FROM parted ORDER BY key;

-- Partition bounds hold for the rows that are there.
SET client_min_messages = error;
ALTER TABLE parted DETACH PARTITION low;
ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (2) TO (10);
ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (0) TO (200);
ALTER TABLE parted ATTACH PARTITION low FOR VALUES FROM (0) TO (20);
CREATE TABLE high PARTITION OF parted FOR VALUES FROM (50) TO (200);
CREATE TABLE high PARTITION OF parted FOR VALUES FROM (101) TO (200);
SELECT tableoid::regclass, key FROM parted ORDER BY key;

DROP SCHEMA alter_columns CASCADE;
