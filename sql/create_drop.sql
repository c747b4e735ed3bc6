-- A table's shadow tables: how they come, follow it, are guarded and go.
CREATE SCHEMA here;
CREATE SCHEMA there;
SET search_path = here;
CREATE ROLE regress_heir;
CREATE VIEW public.relations AS
    SELECT relnamespace::regnamespace::text AS schema, relowner::regrole::text = 'regress_heir' AS heirs,
           string_agg(relname, ' ' ORDER BY relname) AS names
    FROM pg_class WHERE relnamespace::regnamespace::text ~ '^(here|there|yonder)$' AND relkind IN ('r', 'f')
    GROUP BY 1, 2 ORDER BY 1, 2;
\pset format unaligned
\pset tuples_only on

CREATE FOREIGN TABLE t (k text, c varchar(5) COLLATE "POSIX", v text) SERVER widecol OPTIONS (rowkey 'k, c');
INSERT INTO t VALUES ('a', 'a', 'flushed');
SELECT FROM widecol.flush('t');
INSERT INTO t VALUES ('b', 'b', 'fresh');
TABLE public.relations;

-- Only a key column that names no collation gets "C", and never in a partition or a child.
CREATE TABLE parted (k text, v text) PARTITION BY LIST (k);
CREATE FOREIGN TABLE part PARTITION OF parted DEFAULT SERVER widecol OPTIONS (rowkey 'k');
CREATE TABLE parent (k text);
CREATE FOREIGN TABLE child (k text, own text) INHERITS (parent) SERVER widecol OPTIONS (rowkey 'k, own');
SELECT attrelid::regclass::text, attname, attcollation::regcollation FROM pg_attribute
WHERE attrelid = ANY ('{t, part, child}'::regclass[]) AND attnum > 0 ORDER BY 1, attnum;
DROP TABLE parted, parent CASCADE;

-- They follow the table's name, schema and owner, and so do its indexes and its cells_of tables.
SELECT FROM widecol.create_index('t', 'by_v', '{v}');
CREATE FOREIGN TABLE cells (k text, c varchar, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 't');
SELECT string_agg(attcollation::regcollation::text, ' ' ORDER BY attnum) FROM pg_attribute
WHERE attrelid = 'cells'::regclass AND attnum > 0;
ALTER FOREIGN TABLE t RENAME TO u;
ALTER TABLE u SET SCHEMA there;
ALTER FOREIGN TABLE there.u OWNER TO regress_heir;
ALTER SCHEMA there RENAME TO yonder;
TABLE public.relations;
SELECT * FROM yonder.u WHERE v = 'fresh';
SELECT k, value FROM cells ORDER BY k;
ALTER FOREIGN TABLE cells SET SCHEMA yonder;
REASSIGN OWNED BY regress_heir TO CURRENT_USER;
ALTER FOREIGN TABLE yonder.u SET SCHEMA here;
ALTER FOREIGN TABLE u RENAME TO t;
SELECT k, value FROM yonder.cells ORDER BY k;
DROP FOREIGN TABLE t;
DROP FOREIGN TABLE yonder.cells, t_by_v;
INSERT INTO t VALUES ('c', 'c', 'without the index');
TABLE public.relations;

-- Names that are taken or too long
CREATE TABLE busy_files (n integer);
CREATE FOREIGN TABLE busy (rowkey integer) SERVER widecol;
CREATE FOREIGN TABLE "Long ""name"", éééééééééééééééééééééé 1" (rowkey integer) SERVER widecol;
CREATE FOREIGN TABLE "Long ""name"", éééééééééééééééééééééé 2" (rowkey integer) SERVER widecol;
INSERT INTO "Long ""name"", éééééééééééééééééééééé 2" VALUES (2);
TABLE "Long ""name"", éééééééééééééééééééééé 1" UNION ALL TABLE "Long ""name"", éééééééééééééééééééééé 2";
DROP FOREIGN TABLE "Long ""name"", éééééééééééééééééééééé 1", "Long ""name"", éééééééééééééééééééééé 2";
TABLE public.relations;
DROP FOREIGN TABLE busy;
DROP TABLE busy_files;

-- They can be tuned, but not changed.
ALTER TABLE t_chunks SET (autovacuum_enabled = on);
VACUUM FULL t_hlog, t_files, t_chunks;
DROP TABLE t_hlog;
ALTER TABLE t_hlog RENAME TO other;
\set VERBOSITY terse
ALTER TABLE t_hlog ADD COLUMN more integer;
ALTER TABLE t_files SET UNLOGGED;
ALTER TABLE t_files SET SCHEMA yonder;
ALTER TABLE t_files OWNER TO regress_heir;
CREATE INDEX ON t_chunks (part);
\set VERBOSITY default
SELECT * FROM t ORDER BY k;

-- One store serves one table.
SELECT format('CREATE FOREIGN TABLE twin (k text, c varchar(5), v text) SERVER widecol OPTIONS (%s)',
              string_agg(format('%I %L', option_name, option_value), ', ')) AS twin
FROM pg_foreign_table, pg_options_to_table(ftoptions) WHERE ftrelid = 't'::regclass \gset
:twin;
ALTER FOREIGN TABLE t OPTIONS (DROP store);
ALTER FOREIGN TABLE t OPTIONS (SET layout 'key 0 k text asc0');

-- A definition that was copied with its stamps has no store, and is never taken for an empty table.
SET search_path = yonder;
:twin;
SET check_function_bodies = off;
:twin;
RESET check_function_bodies;
TABLE twin;
INSERT INTO twin VALUES ('a', 'a');
ALTER FOREIGN TABLE twin OPTIONS (DROP store);
INSERT INTO twin VALUES ('a', 'a');
TABLE twin;
SET search_path = here;

-- Whatever route creates a table, it gets a store or is refused.
SET session_replication_role = replica;
CREATE FOREIGN TABLE replica (rowkey integer) SERVER widecol;
RESET session_replication_role;
CREATE FOREIGN TABLE IF NOT EXISTS replica (rowkey integer) SERVER widecol;
DO $$ BEGIN
    FOR i IN 1..2 LOOP
        CREATE FOREIGN TABLE looped (rowkey text) SERVER widecol;
        INSERT INTO looped VALUES (i);
        INSERT INTO replica SELECT rowkey::integer FROM looped;
        DROP FOREIGN TABLE looped;
    END LOOP;
END $$;
TABLE replica;
CREATE FOREIGN TABLE pg_temp.fleeting (rowkey integer) SERVER widecol;

-- A table that was created or altered behind the event triggers is an error, never misread.
\set VERBOSITY terse
ALTER EVENT TRIGGER widecol_ddl_end DISABLE;
CREATE FOREIGN TABLE unseen (rowkey integer) SERVER widecol;
ALTER FOREIGN TABLE t ALTER v TYPE integer;
TABLE unseen;
TABLE t;
ALTER FOREIGN TABLE t ALTER v TYPE text;
ALTER EVENT TRIGGER widecol_ddl_end ENABLE ALWAYS;
DROP FOREIGN TABLE unseen;
\set VERBOSITY default

-- A cells_of table has a fixed shape.
CREATE FOREIGN TABLE cells (k text, value text) SERVER widecol OPTIONS (cells_of 't');
CREATE FOREIGN TABLE cells (k text) SERVER widecol OPTIONS (cells_of 'nothing');
CREATE FOREIGN TABLE cells (k text) SERVER widecol OPTIONS (cells_of 't', ttl '5');

-- DDL rolls back.
BEGIN;
DROP FOREIGN TABLE t;
CREATE FOREIGN TABLE t (rowkey integer) SERVER widecol;
INSERT INTO t VALUES (1);
SAVEPOINT created;
DROP FOREIGN TABLE t;
ROLLBACK TO created;
TABLE t;
ROLLBACK;
SELECT * FROM t ORDER BY k;

-- Indirect drops leave nothing behind.
SET client_min_messages = warning;
SELECT FROM widecol.create_index('t', 'by_v', '{v}');
ALTER FOREIGN TABLE replica OWNER TO regress_heir;
DROP OWNED BY regress_heir;
CREATE SERVER doomed FOREIGN DATA WRAPPER widecol_fdw;
CREATE FOREIGN TABLE served (rowkey integer) SERVER doomed;
DROP SERVER doomed CASCADE;
DROP SCHEMA yonder CASCADE;
TABLE public.relations;
BEGIN;
DROP EXTENSION widecol_fdw CASCADE;
TABLE public.relations;
ROLLBACK;
SELECT count(*) FROM t;
SELECT array_agg(oid) AS relations FROM pg_class WHERE relnamespace = 'here'::regnamespace \gset
DROP SCHEMA here CASCADE;
SELECT count(*) FROM pg_class WHERE oid = ANY (:'relations');
DROP VIEW public.relations;
DROP ROLE regress_heir;
