-- Times are grouped in the store by the local minute, hour or day.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/twins.sql
\set ECHO all
:twins('events', 'k integer, at timestamptz, clock timestamp', $$rowkey 'k', blocksize '2kB'$$,
       $$SELECT i, at, at FROM generate_series(0, 2999) i, LATERAL (SELECT timestamptz '2026-01-01' + i * interval '1 minute') t (at)$$);
SET twins.labels = 'Group Key';
:ask('SELECT at::date, count(*), max(at) FROM events GROUP BY 1');
:ask($$SELECT to_char(date_trunc('Month', at), 'YYYY-MM'), count(*) FROM events GROUP BY date_trunc('Month', at)$$);
:ask($$SELECT clock::date, date_part('hour', clock), sum(k) FROM events WHERE k < 2000 GROUP BY 1, 2$$);

-- Not where a group depends on more of the time.
:ask($$SELECT at::date, extract(epoch FROM at), count(*) FROM events GROUP BY 1, 2$$);
:ask($$SELECT at, at::date, count(*) FROM events WHERE at = '2026-01-01 00:07' GROUP BY 1, 2$$);

-- Around changes of the clock: by odd amounts, at midnight, over a whole day, and beyond the zone's last listed one.
CREATE FUNCTION pg_temp.around(zone text, change timestamptz, step interval, expression text) RETURNS text
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
    query text := format('SELECT %s, count(*), sum(k) FROM events GROUP BY 1', expression);
    plan jsonb;
BEGIN
    TRUNCATE plain.events, flushed.events;
    INSERT INTO plain.events SELECT i, change + i * step, change + i * step FROM generate_series(-300, 300) i;
    INSERT INTO plain.events SELECT 1000 + k, at, at
    FROM unnest('{NULL, infinity, -infinity, 4713-01-09 BC, 294276-12-01}'::timestamptz[]) WITH ORDINALITY edges (at, k);
    INSERT INTO flushed.events TABLE plain.events;
    PERFORM widecol.flush('flushed.events'), set_config('timezone', zone, true);
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN concat(jsonb_path_query_first(plan, '$.** ? (@.Relation == "events")."Group Key"[0]'),
                  CASE WHEN pg_temp.answer('plain', query) <> pg_temp.answer('flushed', query) THEN ' is wrong in ' || zone END);
END $$;
SELECT DISTINCT pg_temp.around(zone, change::timestamptz, step::interval, expression) COLLATE "C"
FROM (VALUES ('America/New_York', '1883-11-18 17:00'), ('Africa/Monrovia', '1972-01-07 00:44:30'),
             ('Pacific/Apia', '2011-12-30 10:00'), ('America/Sao_Paulo', '2018-02-18 02:00'),
             ('America/Sao_Paulo', '2018-11-04 03:00'), ('Australia/Lord_Howe', '2026-04-04 15:00'),
             ('America/New_York', '2600-03-09 07:00')) changes (zone, change),
     (VALUES ('10 minutes', $$(at::date, date_trunc('week', at))$$), ('100 seconds', $$date_trunc('hour', at)$$),
             ('1.5 seconds', $$date_trunc('minute', at)$$)) grains (step, expression)
ORDER BY 1;
:DROP_TWINS;
