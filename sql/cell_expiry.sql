-- TTL, tested by writing old timestamps.
SET client_min_messages = warning;
CREATE SCHEMA cell_expiry;
SET search_path = cell_expiry;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE FUNCTION ago(days int) RETURNS timestamptz RETURN now() - make_interval(days => days);
CREATE FOREIGN TABLE t (k int, at timestamptz, short text OPTIONS (family 's'), long text OPTIONS (family 'l'))
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', "s.ttl" '10 days', "l.ttl" '100 days');
INSERT INTO t VALUES (1, ago(1), 's', 'l'), (2, ago(50), 's', 'l'), (3, ago(50), 's', NULL), (4, ago(500), 's', 'l');

-- A row lives while any cell does, whichever columns the query names.
SELECT k, short, long FROM t ORDER BY k;
SELECT k, short FROM t ORDER BY k;
SELECT widecol.flush('t');
SELECT k, short FROM t ORDER BY k;
SELECT count(*), count(short) FROM t;

-- An expired row is absent for writers too.
UPDATE t SET short = 'updated' WHERE k > 1 RETURNING k, short, long;
INSERT INTO t (k, short) VALUES (2, 'skipped'), (3, 'new') ON CONFLICT DO NOTHING RETURNING k;
INSERT INTO t VALUES (5, ago(500), 'expired', NULL), (5, NULL, 'live', NULL) ON CONFLICT DO NOTHING RETURNING short;

-- Neither as_of nor a longer ttl revives a cell.
SELECT ago(400) AS past \gset
SET widecol.as_of = :'past';
SELECT count(*) FROM t;
RESET widecol.as_of;
ALTER FOREIGN TABLE t OPTIONS (SET "s.ttl" 'forever', SET "l.ttl" 'forever');
INSERT INTO t VALUES (6, ago(500), 's', 'l');
SELECT k, short, long FROM t ORDER BY k;
SELECT widecol.compact('t', major => true);
SELECT k, short, long FROM t ORDER BY k;

-- A cell exactly ttl old is live.
CREATE FOREIGN TABLE edge (k text, at timestamptz, v int)
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', ttl '60');
CREATE FUNCTION at_the_edge() RETURNS SETOF text LANGUAGE sql AS $$
    INSERT INTO edge VALUES ('exactly', statement_timestamp() - interval '60 s', 1),
                            ('older', statement_timestamp() - interval '60.000001 s', 1);
    SELECT k FROM edge
$$;
SELECT at_the_edge();

-- min_versions spares the newest versions.
CREATE FOREIGN TABLE spared (k int, at timestamptz, v int) SERVER widecol
    OPTIONS (rowkey 'k', timestamp_column 'at', ttl '10 days', versions '5', min_versions '2');
CREATE FOREIGN TABLE spared_cells (k int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'spared');
INSERT INTO spared SELECT k, ago(days), days
    FROM (VALUES (1, '{20,30,40}'::int[]), (2, '{1,30,40}'), (3, '{1,2,3,40}')) v (k, ages), unnest(ages) days;
SELECT k, string_agg(value, ' ' ORDER BY ts DESC) FROM spared_cells GROUP BY k ORDER BY k;

-- Deleting a version brings back none that had expired.
DELETE FROM spared_cells WHERE value IN ('20', '1');
SELECT k, string_agg(value, ' ' ORDER BY ts DESC) FROM spared_cells GROUP BY k ORDER BY k;
SELECT widecol.compact('spared', major => true);
SELECT k, string_agg(value, ' ' ORDER BY ts DESC) FROM spared_cells GROUP BY k ORDER BY k;

-- With ttl_column, age counts from the key.
CREATE FOREIGN TABLE events (happened timestamptz, v text)
    SERVER widecol OPTIONS (rowkey 'happened', ttl '10 days', ttl_column 'happened');
INSERT INTO events VALUES (ago(1), 'recent'), (ago(2), 'moved'), (ago(20), 'old'), (ago(30), NULL), ('infinity', 'endless');
UPDATE events SET happened = ago(40) WHERE v = 'moved';
SELECT v FROM events ORDER BY happened;
SELECT widecol.flush('events');
SELECT v FROM events ORDER BY happened;

DROP SCHEMA cell_expiry CASCADE;
