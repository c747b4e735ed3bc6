-- Changes to options and to the types beneath a table keep its versions, and revive nothing.
CREATE SCHEMA alter_options;
SET search_path = alter_options;
SET timezone = 'UTC';
SET datestyle = 'ISO';
\pset format unaligned
\pset tuples_only on

CREATE FOREIGN TABLE t (k integer, at timestamptz, v bigint, m jsonb OPTIONS (family 'm', qualifier '*'))
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', versions '2', "m.compression" 'none');
CREATE FOREIGN TABLE t_cells (k integer, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 't');
CREATE VIEW cells AS
    SELECT k, family, qualifier, string_agg(value || '@' || extract(year FROM ts), ' ' ORDER BY ts DESC)
    FROM t_cells GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
INSERT INTO t VALUES (1, '2001-01-01', 1, '{"x": 1}');
INSERT INTO t VALUES (1, '2002-01-01', 2, '{"x": 2, "y": 2}');
SELECT FROM widecol.flush('t');
INSERT INTO t VALUES (1, '2003-01-01', 3, NULL);

-- Raising versions brings no version back, and makes room for new ones.
ALTER FOREIGN TABLE t OPTIONS (SET versions '4');
INSERT INTO t VALUES (1, '2004-01-01', 4, NULL);
TABLE cells;

-- Cells move with their versions and timestamps; a family's options go with its last column.
ALTER FOREIGN TABLE t ALTER v OPTIONS (ADD family 'n', ADD qualifier 'value'), ALTER m OPTIONS (SET family 'n');
ALTER FOREIGN TABLE t ALTER v TYPE numeric(3, 1);
TABLE cells;
SELECT option_name FROM pg_foreign_table, pg_options_to_table(ftoptions) WHERE ftrelid = 't'::regclass ORDER BY 1;

-- An added default is as old as its row.
ALTER FOREIGN TABLE t ADD tags jsonb OPTIONS (family 'tags', qualifier '*') DEFAULT '{"a": true}';
TABLE t;
ALTER FOREIGN TABLE t ALTER tags OPTIONS (DROP qualifier);
ALTER FOREIGN TABLE t DROP tags;

-- Lowering versions and raising it again
ALTER FOREIGN TABLE t OPTIONS (SET versions '1');
ALTER FOREIGN TABLE t OPTIONS (SET versions '4');
TABLE cells;
SELECT FROM widecol.flush('t'), widecol.compact('t', true);
TABLE cells;

-- To a counter and back
ALTER FOREIGN TABLE t ALTER v TYPE bigint, ALTER v OPTIONS (ADD counter 'true');
INSERT INTO t (k, at, v) VALUES (1, '2005-01-01', 10);
ALTER FOREIGN TABLE t ALTER v OPTIONS (DROP counter);
SELECT v FROM t;

-- The timestamp_column follows a rename, and keeps its values as an ordinary column.
ALTER FOREIGN TABLE t RENAME at TO stamp;
ALTER FOREIGN TABLE t OPTIONS (DROP timestamp_column);
SELECT k, stamp FROM t;
ALTER FOREIGN TABLE t OPTIONS (ADD timestamp_column 'stamp');
ALTER FOREIGN TABLE t DROP stamp, ADD at timestamptz, OPTIONS (ADD timestamp_column 'at');

-- Raising ttl brings no row back, and keeps the live ones for longer.
INSERT INTO t (k, at, v) VALUES (2, now() - interval '2 days', 2), (3, now() - interval '1 hour', 3);
ALTER FOREIGN TABLE t OPTIONS (ADD ttl '1 day');
ALTER FOREIGN TABLE t OPTIONS (DROP ttl);
INSERT INTO t (k, at, v) VALUES (4, '2001-01-01', 4);
SELECT k, v FROM t ORDER BY k;
SELECT FROM widecol.flush('t'), widecol.compact('t', true);
SELECT k, v FROM t ORDER BY k;

-- Files of other settings are read side by side.
ALTER FOREIGN TABLE t OPTIONS (ADD compression 'none', ADD blocksize '1kB', ADD bloomfilter 'none', ADD on_duplicate 'error');
INSERT INTO t (k, v) VALUES (5, 5);
SELECT FROM widecol.flush('t');
INSERT INTO t (k, v) VALUES (4, 5);
SELECT k, v FROM t ORDER BY k;
ALTER FOREIGN TABLE t OPTIONS (ADD min_versions '5');
ALTER FOREIGN TABLE t OPTIONS (ADD "nope.ttl" '5');
ALTER FOREIGN TABLE t OPTIONS (ADD cells_of 't');

-- PostgreSQL lets a type change beneath a foreign table without looking at it.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a integer, b integer);
CREATE DOMAIN size AS integer;
CREATE FOREIGN TABLE typed (rowkey integer, moods mood[], p pair, s size) SERVER widecol;
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE mood ADD VALUE 'calm';
INSERT INTO typed VALUES (1, '{calm}', '(1, 2)', 5), (2, NULL, NULL, NULL);
ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
\set VERBOSITY sqlstate
ALTER TYPE pair ALTER ATTRIBUTE b TYPE date;
\set VERBOSITY terse
ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c integer;
ALTER TYPE pair ADD ATTRIBUTE c text;
ALTER TYPE pair RENAME ATTRIBUTE a TO first;
ALTER DOMAIN size ADD CONSTRAINT small CHECK (VALUE < 5);
ALTER DOMAIN size SET NOT NULL;
ALTER DOMAIN size ADD CHECK (VALUE > 0);
SELECT * FROM typed ORDER BY 1;

-- The way round that the hint gives
ALTER FOREIGN TABLE typed ALTER moods TYPE text;
ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
UPDATE typed SET moods = replace(moods, 'calm', 'still');
ALTER FOREIGN TABLE typed ALTER moods TYPE mood[];
DROP TYPE pair CASCADE;
SELECT * FROM typed ORDER BY 1;

-- Indexes follow these changes too.
SET client_min_messages = warning;
ALTER FOREIGN TABLE typed ADD m mood DEFAULT 'glad';
SELECT FROM widecol.create_index('typed', 'by_s', '{s}', '{m}');
ALTER TYPE mood ADD VALUE 'wild';
UPDATE typed SET m = 'wild' WHERE s = 5;
SELECT * FROM typed_by_s ORDER BY 1;
ALTER FOREIGN TABLE typed_by_s DROP m;
DROP TYPE mood CASCADE;
SELECT *, to_regclass('typed_by_s') FROM typed ORDER BY 1;

DROP SCHEMA alter_options CASCADE;
