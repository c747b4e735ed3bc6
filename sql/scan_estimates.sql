-- Row estimates, with and without ANALYZE.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
\set rows 'SELECT phone, at, (phone * 31 + at * 17) % 1000, ''plan '' || phone % 4, phone * 7, nullif(at % 10 = 0, false)'
:twins('calls', 'phone integer, at integer, secs integer, plan text, device integer, flag boolean', $$rowkey 'phone, at'$$,
       :'rows' || ' FROM generate_series(1, 400) phone, generate_series(1, CASE WHEN phone = 7 THEN 3000 ELSE 50 END) at');

-- Shows the estimate only if it is off by more than that factor.
CREATE FUNCTION pg_temp.judge(factor float8, VARIADIC queries text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    query text;
    plan jsonb;
    estimate float8;
    actual float8;
BEGIN
    FOREACH query IN ARRAY queries LOOP
        EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
        estimate := plan -> 0 -> 'Plan' -> 'Plan Rows';
        actual := plan -> 0 -> 'Plan' -> 'Actual Rows';
        RETURN NEXT format('%s rows, %s', actual,
                           CASE WHEN estimate / actual BETWEEN 1 / factor AND factor THEN 'as estimated'
                                ELSE 'not ' || estimate END);
    END LOOP;
END $$;
PREPARE by_key AS SELECT pg_temp.judge(1.5, 'TABLE calls', 'SELECT FROM calls WHERE phone = 8',
    'SELECT FROM calls WHERE phone = 7', 'SELECT FROM calls WHERE phone = 7 AND at > 2900',
    'SELECT FROM calls WHERE phone > 300', 'SELECT FROM calls WHERE phone IN (1, 2, 3) AND at = 1');
PREPARE by_sample AS SELECT pg_temp.judge(3, 'SELECT FROM calls WHERE phone = (SELECT 8)',
    'SELECT FROM calls WHERE secs < 100', $$SELECT FROM calls WHERE plan = 'plan 2'$$, 'SELECT FROM calls WHERE flag',
    'SELECT FROM calls GROUP BY phone', 'SELECT FROM calls GROUP BY plan', 'SELECT FROM calls GROUP BY device',
    'SELECT FROM calls JOIN generate_series(11, 20) phone USING (phone)');
EXECUTE by_key;
EXECUTE by_sample;
SET search_path = fresh;
EXECUTE by_key;
EXECUTE by_sample;

ANALYZE flushed.calls, fresh.calls;
SELECT reltuples FROM pg_class WHERE oid IN ('flushed.calls'::regclass, 'fresh.calls'::regclass);
SELECT attname, n_distinct, round(null_frac::numeric, 2) FROM pg_stats
WHERE schemaname = 'flushed' AND attname IN ('phone', 'plan', 'flag') ORDER BY 1;
EXECUTE by_sample;

-- A sample smaller than the table comes from all of it.
SET search_path = flushed;
SET default_statistics_target = 4;
ANALYZE calls;
SELECT reltuples FROM pg_class WHERE oid = 'calls'::regclass;
SELECT (histogram_bounds::text::integer[])[5] > 380 FROM pg_stats WHERE schemaname = 'flushed' AND attname = 'phone';
RESET default_statistics_target;

-- The number of rows follows the table, not the last ANALYZE.
INSERT INTO calls (phone, at) SELECT 500, generate_series(1, 20000);
SELECT pg_temp.judge(1.5, 'TABLE calls', 'SELECT FROM calls WHERE phone > 400');

-- So do the columns' statistics, once the table has outgrown them.
:twins('growing', 'k integer, v integer', $$rowkey 'k'$$, 'SELECT i, 0 FROM generate_series(1, 100) i');
ANALYZE growing;
INSERT INTO growing SELECT i, i % 5 FROM generate_series(101, 5000) i;
SELECT pg_temp.judge(1.5, 'SELECT FROM growing WHERE v = 3');

-- Long values are counted, but not held in memory, also for a partitioned parent.
CREATE TABLE papers (k integer, body text, marks integer[]) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE all_papers PARTITION OF papers DEFAULT SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO papers SELECT i, CASE WHEN i % 4 > 0 THEN repeat(md5(i::text), 200) END, array_fill(i, '{1000}')
FROM generate_series(1, 100) i;
ANALYZE papers;
SELECT tablename, attname, null_frac, n_distinct, avg_width < 100 FROM pg_stats
WHERE tablename LIKE '%papers' AND attname <> 'k' ORDER BY 1, 2;
:DROP_TWINS;
