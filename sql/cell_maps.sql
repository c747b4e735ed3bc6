-- Columns without DDL: a jsonb column with qualifier '*'.
SET client_min_messages = warning;
CREATE SCHEMA cell_maps;
SET search_path = cell_maps;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FOREIGN TABLE t (k int, tags jsonb OPTIONS (family 'tags', qualifier '*'), v int)
    SERVER widecol OPTIONS (rowkey 'k', versions '3');
CREATE FOREIGN TABLE cells (k int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 't');

-- A Put merges at the top level, and an empty map reads {}.
INSERT INTO t VALUES (1, '{"a": 1.50, "b": {"x": 1}, "": "empty", "null": null}'), (2, '{}'), (3, NULL);
SELECT widecol.flush('t');
INSERT INTO t VALUES (1, '{"b": {"y": [2]}, "ü": true}');
SELECT * FROM t ORDER BY k;
SELECT k, tags ->> 'a' AS a, tags -> 'b' AS b, tags -> 'null' AS json_null, tags ? 'ü' AS has FROM t ORDER BY k;
INSERT INTO t VALUES (4, '[1]');
UPDATE t SET tags = '"text"';

-- An UPDATE writes only the keys that changed.
UPDATE t SET tags = tags - 'b' - '' || '{"a": 2, "new": "n"}' WHERE k = 1 RETURNING tags;
UPDATE t SET tags['new'] = '"newer"' WHERE k = 1;
UPDATE t SET v = 1 WHERE k = 1;
SELECT family, qualifier, value FROM cells ORDER BY family, qualifier, ts DESC;
UPDATE t SET tags = NULL, v = NULL WHERE k = 1;
SELECT * FROM t ORDER BY k;

-- One key of a fat row is one cell to write and one to read.
INSERT INTO t SELECT 5, jsonb_object_agg('q' || i, md5(i::text)) FROM generate_series(10000, 19999) i;
SELECT widecol.flush('t');
SELECT clock_timestamp() AS loaded \gset
INSERT INTO t VALUES (5, '{"q10001": "put"}');
UPDATE t SET tags = jsonb_set(tags, '{q15000}', '"set"') WHERE k = 5;
SELECT qualifier, value FROM cells WHERE ts > :'loaded';
SELECT tags ->> 'q15000' AS updated, tags ->> 'q19999' = md5('19999') AS kept, tags ->> 'q2' AS absent FROM t WHERE k = 5;
SELECT widecol.compact('t', major => true);
SELECT count(*) FROM t, jsonb_object_keys(tags);

-- Paging through it needs no sort.
EXPLAIN (COSTS OFF) SELECT qualifier FROM cells WHERE k = 5 AND family = 'tags' AND qualifier > 'q14998'
    ORDER BY qualifier LIMIT 3;
SELECT qualifier FROM cells WHERE k = 5 AND family = 'tags' AND qualifier > 'q14998'
    ORDER BY qualifier LIMIT 3;

INSERT INTO t VALUES (6, jsonb_build_object(repeat('q', 40000), 1));
DELETE FROM t WHERE tags ->> 'q10001' = 'put';
INSERT INTO t VALUES (5, '{"only": 1}');
SELECT * FROM t WHERE k > 4;

-- An UPDATE of another column does not read the map, unless it returns it.
CREATE FOREIGN TABLE counted (k int, n int, m jsonb OPTIONS (family 'm', qualifier '*')) SERVER widecol OPTIONS (rowkey 'k');
EXPLAIN (COSTS OFF) UPDATE counted SET n = n + 1 RETURNING n;
EXPLAIN (COSTS OFF) UPDATE counted SET n = n + 1 RETURNING m;

DROP SCHEMA cell_maps CASCADE;
