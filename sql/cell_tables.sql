-- cells_of tables: reading, putting and deleting single cells.
SET client_min_messages = warning;
CREATE SCHEMA cell_tables;
SET search_path = cell_tables;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FOREIGN TABLE t (
    a text, b int,
    price numeric(5, 2) OPTIONS (family 'f', qualifier 'p'),
    list int[] OPTIONS (family 'f'),
    tags jsonb OPTIONS (family 'm', qualifier '*')
) SERVER widecol OPTIONS (rowkey 'a, b DESC', versions '5');
CREATE FOREIGN TABLE cells (a text, b int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 't');

INSERT INTO cells VALUES ('x', 1, 'f', 'p', '2001-01-01', '1'), ('x', 1, 'f', 'p', '2003-01-01', '3.456'),
    ('x', 1, 'm', 'colour', '2001-01-01', '"red"'), ('x', 2, 'f', 'list', '2002-01-01', '{1,NULL}');
SELECT widecol.flush('t');
COPY cells FROM stdin (FORMAT csv);
x,1,f,p,2002-01-01,2
x,1,m,colour,2002-01-01,"""blue"""
y,1,m,size,2001-01-01,[1]
\.
TABLE cells;
TABLE t;

INSERT INTO cells VALUES ('now', 1, 'f', 'p', NULL, '1') RETURNING ts AS returned \gset
DELETE FROM cells WHERE ts = :'returned' RETURNING a;

INSERT INTO cells VALUES ('z', 1, 'f', 'price', NULL, '1');
INSERT INTO cells VALUES ('z', 1, 'f', 'p', NULL, 'cheap');
INSERT INTO cells VALUES ('z', 1, 'm', 'colour', NULL, 'red');
INSERT INTO cells VALUES ('z', 1, 'f', 'p', NULL, NULL);
INSERT INTO cells VALUES ('z', NULL, 'f', 'p', NULL, '1');
INSERT INTO cells VALUES ('z', 1, 'f', 'p', NULL, '1') ON CONFLICT DO NOTHING;
UPDATE cells SET value = '1';
SELECT * FROM cells FOR UPDATE;
TRUNCATE cells;

-- Pushed-down quals give what the executor's would.
EXPLAIN (COSTS OFF) SELECT * FROM cells
    WHERE a = 'x' AND b < 2 AND family = 'f' AND qualifier = 'p' AND ts < '2003-01-01' AND value <> '';
EXPLAIN (COSTS OFF) SELECT * FROM cells WHERE a = 'x' ORDER BY b DESC, family, qualifier, ts DESC;
CREATE TABLE copy AS TABLE cells;
CREATE FUNCTION matches(qual text, OUT total bigint, OUT same boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*), array_agg(c::text ORDER BY c::text) IS NOT DISTINCT FROM
                        (SELECT array_agg(c::text ORDER BY c::text) FROM copy c WHERE %1$s)
                    FROM cells c WHERE %1$s', qual) INTO total, same;
END $$;
SELECT qual, m.* FROM unnest(ARRAY[
    $$a = 'x' AND b = 1$$, $$a > 'x' OR b = 2$$, $$family = 'm'$$, $$family <> 'm' AND qualifier = 'p'$$,
    $$qualifier IN ('size', 'colour', NULL, 'size')$$, $$qualifier = ANY ('{}')$$, $$qualifier LIKE 'c_l%'$$,
    $$qualifier ^@ 's'$$, $$qualifier > 'colour'$$, $$'p' > qualifier$$, $$qualifier BETWEEN 'colour' AND 'list'$$,
    $$qualifier = (SELECT NULL::text)$$, $$ts = '2002-01-01'$$, $$ts < '2002-01-01' OR family = 'f'$$,
    $$value = '"red"'$$, $$length(qualifier) = 4$$]) qual, matches(qual) m;
SELECT q, (SELECT count(*) FROM cells WHERE a = 'x' AND qualifier = q) FROM unnest('{p,none,colour}'::text[]) q;
SELECT t.a, t.b, newest.value
    FROM t, LATERAL (SELECT value FROM cells c WHERE (c.a, c.b) = (t.a, t.b) ORDER BY ts DESC LIMIT 1) newest;

-- DELETE removes one version, and a row goes with its last cell.
DELETE FROM cells WHERE qualifier = 'p' AND ts = '2003-01-01' RETURNING *;
DELETE FROM cells USING generate_series(1, 2) WHERE value = '"red"' OR a = 'y';
WITH gone AS (DELETE FROM cells WHERE b = 2 RETURNING *)
    INSERT INTO cells SELECT a, 3, family, qualifier, ts, value FROM gone;
TABLE cells;
TABLE t;

-- The privileges of the table beneath count, column by column.
CREATE ROLE regress_cell_user;
GRANT USAGE ON SCHEMA cell_tables TO regress_cell_user;
GRANT ALL ON cells TO regress_cell_user;
SET ROLE regress_cell_user;
SELECT count(*) FROM cells;
INSERT INTO cells VALUES ('z', 1, 'f', 'p', NULL, '1');
RESET ROLE;
GRANT SELECT (a, b, price), INSERT (a, b, price) ON t TO regress_cell_user;
SET ROLE regress_cell_user;
SELECT count(*) FROM cells;
INSERT INTO cells VALUES ('z', 1, 'm', 'q', NULL, '1');
INSERT INTO cells VALUES ('z', 1, 'f', 'p', NULL, '1');
SELECT a, value FROM cells WHERE family = 'f' AND qualifier = 'p';
DELETE FROM cells WHERE family = 'f' AND qualifier = 'p';
RESET ROLE;
DROP OWNED BY regress_cell_user;
DROP ROLE regress_cell_user;

-- So do its constraints and generated columns, once the statement is done.
CREATE FOREIGN TABLE ruled (k int, low int NOT NULL, high int CHECK (high > low),
                            width int GENERATED ALWAYS AS (high - low) STORED) SERVER widecol OPTIONS (rowkey 'k');
CREATE FOREIGN TABLE ruled_cells (k int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'ruled');
INSERT INTO ruled_cells VALUES (1, 'cf', 'high', NULL, '5');
INSERT INTO ruled_cells VALUES (1, 'cf', 'high', NULL, '5'), (1, 'cf', 'low', NULL, '2');
INSERT INTO ruled_cells VALUES (1, 'cf', 'low', NULL, '7');
DELETE FROM ruled_cells WHERE qualifier = 'low';
TABLE ruled;
DELETE FROM ruled_cells;
TABLE ruled;

-- A DELETE can come to the rows, cells and versions in any order.
CREATE FOREIGN TABLE fat (k int, m jsonb OPTIONS (qualifier '*')) SERVER widecol OPTIONS (rowkey 'k', versions '4');
CREATE FOREIGN TABLE fat_cells (k int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'fat');
CREATE TABLE wanted AS SELECT i % 3 AS k, 'cf' AS family, 'q' || i % 50 AS qualifier, to_timestamp(i) AS ts, i::text AS value
    FROM generate_series(1, 600) i ORDER BY md5(i::text);
INSERT INTO fat_cells TABLE wanted;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
DELETE FROM fat_cells c USING wanted w WHERE (c.k, c.qualifier, c.ts) = (w.k, w.qualifier, w.ts) AND w.value ~ '[147]$';
WITH w AS MATERIALIZED (SELECT * FROM wanted WHERE value ~ '[258]$')
    DELETE FROM fat_cells c USING w WHERE (c.k, c.qualifier, c.ts) = (w.k, w.qualifier, w.ts);
SELECT count(*), count(*) FILTER (WHERE value ~ '[0369]$') AS spared FROM fat_cells;

DROP SCHEMA cell_tables CASCADE;
