-- Storage filters: what they take, what they leave to the executor, and the blocks that they skip.
CREATE SCHEMA filters;
SET search_path = filters;

-- The lines of a plan that say who checks which qual.
CREATE FUNCTION checks(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
        IF line ~ 'Filter:' THEN
            RETURN NEXT trim(line);
        END IF;
    END LOOP;
END $$;
CREATE FUNCTION examined(query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, '$.**."Rows Examined"');
END $$;

CREATE FOREIGN TABLE t (
    k integer, n integer, f float8, price numeric, s text, b boolean,
    tags jsonb OPTIONS (family 'tags', qualifier '*')
) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO t
SELECT i, i * 2, i / 4.0, i * 0.01, 'w' || lpad(i::text, 5, '0'), nullif(i % 3, 2) = 1, jsonb_build_object('a', i % 10)
FROM generate_series(0, 19999) i;
SELECT FROM widecol.flush('t');

SELECT checks('SELECT k FROM t WHERE ' || qual) FROM (VALUES
    ('n > 5 AND (s LIKE ''%7'' OR NOT b)'),
    ('price NOT IN (1, 2.5) AND f IS NOT NULL'),
    ('tags ->> ''a'' = ''3'''),
    ('n < extract(year FROM now())::integer'),
    ('n > 5 AND n % 2 = 0'),
    ('n < k'),
    ('f < random()')) quals (qual);

-- Bounds skip all but the blocks that can hold a match.
SELECT qual, examined('SELECT k FROM t WHERE ' || qual) BETWEEN 1 AND 4096 AS few FROM (VALUES
    ('n = 30000'), ('n IN (30000, 30002)'), ('f BETWEEN 100 AND 101'), ('price > 199.9'), ('s = ''w15000'''),
    ('s < ''w00010'' COLLATE "C"')) quals (qual);
SELECT examined('SELECT k FROM t WHERE n IS NULL') AS nulls, examined('SELECT k FROM t WHERE n < 0') AS below;

-- A fresh row is found although its block's bounds rule it out, and hides the stored one.
UPDATE t SET n = -1 WHERE k = 15000;
SELECT k FROM t WHERE n < 0;
SELECT k FROM t WHERE n = 30000;
SELECT examined('SELECT k FROM t WHERE n < 0') <= 4096 AS few;

-- Constants beyond the column's type, between its values, and NULL.
SELECT count(*) FILTER (WHERE n < 4294967296) AS wide, count(*) FILTER (WHERE n = 4294967296) AS none,
    count(*) FILTER (WHERE price <= 0.015) AS between, count(*) FILTER (WHERE price = 1.000) AS scale,
    count(*) FILTER (WHERE n NOT IN (2, NULL)) AS unknown, count(*) FILTER (WHERE b <> ALL ('{}')) AS empty
FROM t;

-- Parameters in a generic plan, and from an outer row.
SET plan_cache_mode = force_generic_plan;
PREPARE above (integer) AS SELECT k FROM t WHERE n > $1 AND k > 19995;
EXECUTE above(39994);
EXECUTE above(39996);
EXECUTE above(NULL);
SELECT i, ARRAY(SELECT k FROM t WHERE f = i) FROM generate_series(1, 3) i;

-- An expression that would fail is not evaluated where an earlier qual guards it.
PREPARE guarded (integer) AS SELECT k FROM t WHERE k < 2 AND ($1 = 0 OR n = 4 / $1);
EXECUTE guarded(0);
EXECUTE guarded(2);
RESET plan_cache_mode;

-- Floats compare as PostgreSQL's do.
CREATE FOREIGN TABLE floats (k integer, v float8) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO floats VALUES (1, 0), (2, 0.25), (3, 0.5);
SELECT v FROM floats WHERE v > 0;
SELECT FROM widecol.flush('floats');
SELECT v FROM floats WHERE v > 0;
INSERT INTO floats VALUES (4, '-0'), (5, 'NaN'), (6, 'Infinity'), (7, NULL);
SELECT FROM widecol.flush('floats');
SELECT v FROM floats WHERE v = 0;
SELECT v FROM floats WHERE v > 1e308;

-- A filter never runs ahead of a security barrier unless it is leakproof.
CREATE VIEW even WITH (security_barrier) AS SELECT * FROM t WHERE k % 2 = 0;
SELECT checks('SELECT k FROM even WHERE s LIKE ''%1'' AND n = 4');

SET widecol.enable_pushdown = off;
SELECT checks('SELECT k FROM t WHERE n = 4');
RESET widecol.enable_pushdown;

SET client_min_messages = warning;
DROP SCHEMA filters CASCADE;
