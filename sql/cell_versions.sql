-- Versions, timestamps and widecol.as_of.
SET client_min_messages = warning;
CREATE SCHEMA cell_versions;
SET search_path = cell_versions;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FOREIGN TABLE t (k int, at timestamptz, one text, three text OPTIONS (family 'deep'))
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', "deep.versions" '3');
CREATE FOREIGN TABLE cells (k int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 't');
CREATE VIEW history AS
    SELECT k, qualifier, string_agg(value || '@' || CASE WHEN abs(ts::date - current_date) < 2 THEN 'now'
                                                         ELSE to_char(ts, 'YYYY') END, ' ' ORDER BY ts DESC) AS versions
    FROM cells GROUP BY 1, 2 ORDER BY 1, 2;

-- The higher timestamp wins, and at the same one the later write. Only the highest few are kept.
INSERT INTO t VALUES (1, '2003-01-01', 'c', 'c'), (1, '2001-01-01', 'a', 'a');
SELECT widecol.flush('t');
INSERT INTO t VALUES (1, '2004-01-01', NULL, 'd'), (1, '2002-01-01', 'b', 'b');
INSERT INTO t VALUES (1, '2003-01-01', 'C', 'C');
TABLE t;
TABLE history;

SET widecol.as_of = '2003-01-01';
TABLE t;
SET widecol.as_of = '2002-06-01';
TABLE t;
TABLE history;
SET widecol.as_of = '2001-06-01';
TABLE t;
INSERT INTO t VALUES (2);
DELETE FROM cells;
SELECT * FROM t FOR UPDATE;
TRUNCATE t;
RESET widecol.as_of;

-- A version that was pushed out returns neither with room nor with a higher limit.
DELETE FROM cells WHERE qualifier = 'three' AND ts = '2004-01-01';
ALTER FOREIGN TABLE t OPTIONS (SET "deep.versions" '5');
TABLE t;
TABLE history;

-- An UPDATE writes the assigned columns, now or at the time assigned. A moved row keeps its versions.
UPDATE t SET three = 'e', at = '2005-01-01' RETURNING *;
UPDATE t SET one = 'f';
UPDATE t SET k = 2;
TABLE history;

-- UPDATE and DELETE take effect on cells of the future, and a delete hides no later write.
INSERT INTO t VALUES (3, '2999-01-01', 'future', 'future'), (4, '2999-01-01', 'future', 'future');
INSERT INTO t VALUES (3, NULL, 'loses', NULL);
SELECT * FROM t WHERE k = 3;
UPDATE t SET one = 'wins', three = NULL WHERE k = 3;
DELETE FROM t WHERE k = 4;
INSERT INTO t VALUES (4, '1999-01-01', 'past', NULL);
SELECT * FROM t WHERE k > 2 ORDER BY k;
SELECT widecol.compact('t', major => true);
TABLE history;

-- That goes for the form of a key too.
CREATE FOREIGN TABLE forms (rowkey numeric, at timestamptz) SERVER widecol OPTIONS (timestamp_column 'at');
INSERT INTO forms VALUES (2.0, '2999-01-01');
UPDATE forms SET rowkey = 2.000;
SELECT rowkey FROM forms;

-- NULL means now, and RETURNING shows the time that is stored.
INSERT INTO t (k, one) VALUES (5, 'now') RETURNING at AS returned \gset
SELECT at = :'returned' AS as_returned, at BETWEEN now() - interval '1 hour' AND now() AS recent FROM t WHERE k = 5;
UPDATE t SET three = 'later' WHERE k = 5 RETURNING at AS returned \gset
SELECT at = :'returned' AS as_returned FROM t WHERE k = 5;
CREATE FUNCTION put_late(i int) RETURNS text LANGUAGE sql AS $$
    INSERT INTO t (k, one) SELECT 7, 'later' WHERE i = 2 RETURNING one
$$;
INSERT INTO t (k, one, three) SELECT 6 + i, 'earlier', put_late(i) FROM generate_series(1, 2) i;
SELECT one FROM t WHERE k = 7;
INSERT INTO t VALUES (6, 'infinity', 'never');

-- as_of shows deleted cells only where they are kept, and they count toward "versions".
CREATE FOREIGN TABLE d (k int, at timestamptz, lost text, kept text OPTIONS (family 'kept')) SERVER widecol
    OPTIONS (rowkey 'k', timestamp_column 'at', versions '2', "kept.keep_deleted_cells" 'true');
INSERT INTO d SELECT k, make_date(year, 1, 1), year, year FROM generate_series(1, 3) k, generate_series(2001, 2002) year;
DELETE FROM d WHERE k < 3;
INSERT INTO d (k, kept) VALUES (2, 'again');
UPDATE d SET lost = NULL, kept = NULL WHERE k = 3;
SELECT k, lost, kept FROM d ORDER BY k;
CREATE FUNCTION d_at(moment text) RETURNS SETOF d LANGUAGE sql SET widecol.as_of = '2000-01-01' AS $$
    SELECT set_config('widecol.as_of', moment, true);
    SELECT * FROM d ORDER BY k
$$;
SELECT moment, d.* FROM unnest('{2001-06-01,2002-06-01}'::text[]) moment, d_at(moment) d;
SELECT widecol.compact('d', major => true);
SELECT moment, d.* FROM unnest('{2001-06-01,2002-06-01}'::text[]) moment, d_at(moment) d;

DROP SCHEMA cell_versions CASCADE;
