-- Aggregates computed in the store.
CREATE SCHEMA aggregates;
SET search_path = aggregates;

CREATE FUNCTION counter(label text, query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, format('$.**."%s"', label)::jsonpath);
END $$;

-- Whether a query runs in the store, and how many rows differ from those of the ordinary table.
CREATE FUNCTION compare(query text, rel text = 't', OUT pushed boolean, OUT differences bigint) LANGUAGE plpgsql AS $$
BEGIN
    pushed := counter('Aggregates', format(query, rel)) IS NOT NULL;
    EXECUTE format('WITH a AS (SELECT q::text FROM (%s) q), b AS (SELECT q::text FROM (%s) q)
        SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d',
        format(query, rel), format(query, 'plain')) INTO differences;
END $$;

CREATE FOREIGN TABLE t (k integer, g text, s smallint, n integer, big bigint, f float8, price numeric(8,2))
    SERVER widecol OPTIONS (rowkey 'k', splits '10000');

-- Aggregates of nothing, and the types of the results.
SELECT count(*), count(n), sum(n), avg(n), min(n), max(price), sum(f) FROM t;
SELECT g, count(*) FROM t GROUP BY g;
SELECT count(*) FROM t WHERE g = 'a' GROUP BY g;
SELECT sum(s), sum(n), sum(big), sum(f), sum(price), avg(s), avg(big), avg(f), min(s), max(g) FROM t \gdesc

CREATE TABLE plain (LIKE t);
INSERT INTO plain
SELECT i, chr(97 + i % 3), i % 100, nullif(i % 1000, 7), 9223372036854775807 - i, i / 4.0, i % 500 * 0.15
FROM generate_series(1, 20000) i;
INSERT INTO t TABLE plain;
SELECT FROM widecol.flush('t');

EXPLAIN (COSTS OFF) SELECT count(*), sum(price) FILTER (WHERE s > 5) FROM t WHERE k < 100 AND g = 'a';
SELECT count(*), sum(n), avg(n), sum(big), avg(f), sum(price), min(price), max(g) FROM t;
SELECT g, count(n), sum(price), avg(big), max(s) FILTER (WHERE n < 50) FROM t GROUP BY g HAVING sum(s) > 0 ORDER BY g;
SELECT count(*), sum(n) FROM t WHERE k > 20000;
SELECT count(*) FROM t HAVING sum(n) < 0;
SELECT 1 AS one FROM (SELECT count(*) FROM t) unused;
SELECT (SELECT count(*) FROM t WHERE k <= i) FROM generate_series(1, 3) i;
SELECT (SELECT max(c) FROM (SELECT count(*) FROM t WHERE s < i GROUP BY g) q (c)) FROM generate_series(1, 3) i;

-- Those from count(DISTINCT) on stay with the executor.
SELECT query, compare.* FROM (VALUES
    ('SELECT sum(n) + max(s), count(1) FROM %s'),
    ('SELECT g, s, avg(price), avg(n) FROM %s GROUP BY g, s'),
    ('SELECT upper(g), sum(big) FROM %s GROUP BY 1'),
    ('SELECT g, rank() OVER (ORDER BY sum(n)) FROM %s GROUP BY g'),
    ('SELECT generate_series(1, 2), g, count(*) FROM %s GROUP BY g'),
    ('SELECT 1 + 1, count(*) FROM %s GROUP BY 1'),
    ('SELECT g FROM %s GROUP BY g HAVING max(n) > (SELECT min(k) FROM plain WHERE s < length(g))'),
    ('SELECT sum(n) FROM %s HAVING count(*) IN (SELECT k FROM plain)'),
    ('SELECT (SELECT sum(a.n) FILTER (WHERE a.s = 1)) FROM %s a'),
    ('SELECT * FROM (SELECT sum(n) FROM %1$s WHERE s = 1) a, (SELECT min(g) FROM %1$s WHERE s = 2) b'),
    ('SELECT count(DISTINCT n) FROM %s'),
    ('SELECT generate_series(1, s %% 3), count(*) FROM %s GROUP BY 1'),
    ('SELECT grouping(g), count(*) FROM %s GROUP BY g'),
    ('SELECT stddev(n) FROM %s'),
    ('SELECT g, sum(n) FROM %s GROUP BY ROLLUP (g)'),
    ('SELECT sum(n) FROM %s WHERE n + s = 4'),
    ('SELECT sum(n) FROM %s WHERE now() IS NULL')) queries (query), compare(query);

-- DISTINCT groups in the store as well.
SELECT counter('Relation', format(query, 't')), differences
FROM unnest(ARRAY['SELECT DISTINCT upper(g), s FROM %s', 'SELECT DISTINCT g FROM %s ORDER BY 1 DESC LIMIT 2']) query, compare(query);

-- Whole blocks are answered from their bounds, and a write makes only its own block be read.
SELECT counter('Blocks Read', 'SELECT count(*), sum(n), avg(price), max(f) FROM t');
UPDATE t SET n = -5 WHERE k = 700;
UPDATE plain SET n = -5 WHERE k = 700;
DELETE FROM t WHERE k = 15000;
DELETE FROM plain WHERE k = 15000;
SELECT counter('Blocks Read', 'SELECT count(*), sum(n), avg(price), max(f) FROM t')::integer BETWEEN 2 AND 8 AS few;
SELECT * FROM compare('SELECT count(*), sum(n), min(n), avg(price), max(f) FROM %s');

-- Groups that outgrow work_mem are handed over in parts.
SET work_mem = '64kB';
SELECT * FROM compare('SELECT n, count(*), sum(price), avg(big), min(g) FROM %s GROUP BY n');
SELECT jsonb_path_exists(counter('Plan', 'SELECT n, count(*) FROM t GROUP BY n'),
    '$.** ? (@.Relation == "t" && @."Actual Rows" > 5000)') AS in_parts;
RESET work_mem;

-- In parallel, and partition by partition.
SET parallel_setup_cost = 5;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT counter('Workers Planned', 'SELECT count(*), sum(n) FROM t') AS workers_for_bounds;
SELECT counter('Workers Planned', query) IS NOT NULL AS parallel, compare.*
FROM (VALUES ('SELECT g, count(*), sum(big), avg(price), avg(n), avg(f) FROM %s GROUP BY g')) v (template),
    format(template, 't') query, compare(template);
SET max_parallel_workers_per_gather = 0;
CREATE TABLE parts (LIKE plain) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (5000) SERVER widecol OPTIONS (rowkey 'k');
CREATE FOREIGN TABLE high PARTITION OF parts DEFAULT SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO parts TABLE plain;
SET enable_partitionwise_aggregate = on;
SELECT * FROM compare('SELECT count(*), sum(big), avg(price), avg(n), min(f) FROM %s', 'parts');
SELECT * FROM compare('SELECT g, count(*), sum(price) FROM %s GROUP BY g', 'parts');
SELECT * FROM compare('SELECT count(*), sum(price) FROM %s WHERE k < 100', 'parts');

-- Scales, special values and overflow.
CREATE FOREIGN TABLE edges (k integer, n numeric, r real, d float8) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO edges VALUES (1, 1.5, 3e38, 1e308), (2, 2.250, 3e38, 1e308), (3, 1e40, NULL, NULL), (4, 1e-40, 1, 1e200),
    (5, 'Infinity', 'Infinity', -1e200), (6, '-Infinity', '-Infinity', 'NaN');
SELECT FROM widecol.flush('edges');
SELECT upto, q.* FROM generate_series(2, 6) upto, LATERAL (SELECT sum(n), min(n) FROM edges WHERE k <= upto) q;
SELECT sum(r), max(r), sum(d), max(d) FROM edges WHERE k >= 4;
SELECT sum(r) FROM edges;
SELECT sum(d) FROM edges;
SELECT avg(d) FROM edges WHERE k IN (4, 5);

-- Values that are equal, but stored differently, form one group.
INSERT INTO edges VALUES (7, 1.50, 0, 0), (8, 1.500, '-0', 0);
SELECT count(*) FROM edges WHERE n = 1.5 GROUP BY n;
SELECT count(*) FROM edges WHERE k > 6 GROUP BY r;

-- Keys that are stored in another form than cells are.
CREATE FOREIGN TABLE keyed (g text, price numeric(8,2), host inet, k integer) SERVER widecol
    OPTIONS (rowkey 'reverse(g), price DESC, host, k');
ALTER TABLE plain ADD COLUMN host inet;
UPDATE plain SET g = g || s % 2, host = inet '10.0.0.0' + k % 5;
INSERT INTO keyed SELECT g, price, host, k FROM plain WHERE k <= 2000;
SELECT FROM widecol.flush('keyed');
SELECT * FROM compare('SELECT g, sum(price), min(price), max(host) FROM %s WHERE k <= 2000 GROUP BY g', 'keyed');
SELECT * FROM compare($$SELECT host, min(g), avg(price) FROM %s WHERE k <= 2000 AND g > 'a1' GROUP BY 1$$, 'keyed');

-- Bounds describe what a block shows, which expiry and widecol.as_of can overrule.
CREATE FOREIGN TABLE aging (
    k integer, at timestamptz, brief integer OPTIONS (family 'brief'), lasting integer,
    hits bigint OPTIONS (family 'hits', counter 'true')
) SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', "brief.ttl" '1 day', versions '2');
INSERT INTO aging SELECT i, now() - i % 2 * interval '3 days', 1, 1, 1 FROM generate_series(1, 100) i;
INSERT INTO aging (k, lasting, hits) SELECT i, 2, 10 FROM generate_series(1, 10) i;
SELECT FROM widecol.flush('aging');
SELECT count(*), count(brief), sum(brief), sum(lasting), sum(hits), count(*) FILTER (WHERE brief IS NULL) FROM aging;
SELECT FROM set_config('widecol.as_of', (now() - interval '2 days')::text, false);
SELECT count(*), count(brief), sum(lasting), max(lasting) FROM aging;
RESET widecol.as_of;

-- A column that is newer than the files.
ALTER FOREIGN TABLE t ADD COLUMN later text;
UPDATE t SET later = 'x' WHERE k = 1;
SELECT later, count(*), count(later), min(later) FROM t GROUP BY later ORDER BY later;

SET client_min_messages = warning;
DROP SCHEMA aggregates CASCADE;
