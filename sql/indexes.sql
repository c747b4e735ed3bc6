-- Secondary indexes: what the planner does with them, and how they follow writes and DDL.
CREATE SCHEMA indexes;
SET search_path = indexes;
SET widecol.maintenance = off;
SET datestyle = ISO;
SET timezone = 'UTC';

-- What a query's plan says of its scans.
CREATE FUNCTION how(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) ' || query LOOP
        IF line ~ '(Index|Index Only|Order|Rows Examined|Sort Key):' THEN
            RETURN NEXT btrim(line);
        END IF;
    END LOOP;
END
$$;

CREATE FOREIGN TABLE calls (
    phone text, started integer, peer text OPTIONS (family 'call'), duration integer OPTIONS (family 'call'),
    charge numeric OPTIONS (family 'bill'), tags jsonb OPTIONS (family 'tags', qualifier '*'), spot point
) SERVER widecol OPTIONS (rowkey 'phone, started DESC');
INSERT INTO calls SELECT 'p' || i % 100, i, 'q' || i % 4001, i % 600, i / 100.0 FROM generate_series(1, 20000) i;
SELECT widecol.create_index('calls', 'by_peer', '{peer}', include => '{duration}');
SELECT widecol.create_index('calls', 'by_charge', '{charge DESC}');
SELECT widecol.flush('calls');
SELECT table_name, name, columns, include, index_table, bytes > 0 AS has_size FROM widecol.indexes
WHERE table_name = 'calls'::regclass ORDER BY name;

-- Equality, lists and ranges examine the rows that they return.
EXPLAIN (COSTS OFF) SELECT phone, started, duration FROM calls WHERE peer = 'q7';
SELECT phone, started, duration FROM calls WHERE peer = 'q7' ORDER BY started;
SELECT how($$SELECT phone, started, duration FROM calls WHERE peer = 'q7'$$);
SELECT how($$SELECT * FROM calls WHERE peer IN ('q7', 'q8')$$);
SELECT how($$SELECT * FROM calls WHERE charge BETWEEN 1 AND 1.02$$);
SELECT how($$SELECT count(*) FROM calls WHERE peer = 'q7'$$);

-- Order, either way.
SELECT how($$SELECT * FROM calls ORDER BY charge DESC LIMIT 3$$);
SELECT how($$SELECT * FROM calls ORDER BY charge LIMIT 3$$);
SELECT phone, round(charge, 2) FROM calls ORDER BY charge LIMIT 3;

-- The choice is by cost: most of the table, or one key, is read without the index.
SELECT how($$SELECT * FROM calls WHERE charge > 1$$);
SELECT how($$SELECT * FROM calls WHERE phone = 'p7' AND started = 7 AND charge > 0$$);

-- Joins and generic plans.
SELECT how($$SELECT c.* FROM (VALUES ('q7'), ('q8')) v (peer) JOIN calls c USING (peer)$$);
SET plan_cache_mode = force_generic_plan;
PREPARE callers (text) AS SELECT phone, started, duration FROM calls WHERE peer = $1 ORDER BY 1, 2;
SELECT how($$EXECUTE callers('q7')$$);
RESET plan_cache_mode;

-- Overwrites, NULLs, deletes, moved keys and rollbacks.
INSERT INTO calls (phone, started, peer) VALUES ('p7', 7, 'other'), ('p7', 7, 'new');
INSERT INTO calls (phone, started, duration) VALUES ('p8', 4008, 1);
UPDATE calls SET duration = NULL WHERE phone = 'p9' AND started = 8009;
UPDATE calls SET peer = NULL WHERE peer = 'q7' AND started = 12010;
UPDATE calls SET phone = 'moved' WHERE peer = 'q7' AND started = 16011;
BEGIN;
DELETE FROM calls WHERE peer = 'q7';
EXECUTE callers('q7');
ROLLBACK;
EXECUTE callers('q7');
EXECUTE callers('other');
EXECUTE callers('new');
SELECT phone, started FROM calls WHERE peer IS NULL;
SELECT how($$SELECT phone, started FROM calls WHERE peer IS NULL$$);

-- An UPDATE through an index does not meet its own output.
WITH changed AS (UPDATE calls SET charge = charge + 0.001 WHERE charge BETWEEN 1 AND 1.02 RETURNING 1)
SELECT count(*) FROM changed;
SELECT * FROM widecol.verify('calls');

-- A put with an older timestamp changes nothing, and deleting a version brings back the one beneath.
CREATE FOREIGN TABLE states (k integer, state text, at timestamptz)
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', versions '3');
CREATE FOREIGN TABLE state_cells (k integer, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'states');
SELECT widecol.create_index('states', 'by_state', '{state}');
INSERT INTO states VALUES (1, 'late', '2024-02-01');
INSERT INTO states VALUES (1, 'early', '2024-01-01');
TABLE states_by_state;
DELETE FROM state_cells WHERE value = 'late';
TABLE states_by_state;

-- A cached plan still answers as of an earlier time, which the index knows nothing of.
INSERT INTO states SELECT i, 's' || i, '2024-01-01' FROM generate_series(2, 3000) i;
INSERT INTO states VALUES (2, 'changed', '2024-03-01');
PREPARE in_state AS SELECT k, state FROM states WHERE state = 's2';
SELECT how('EXECUTE in_state');
EXECUTE in_state;
SET widecol.as_of = '2024-02-15';
EXECUTE in_state;
RESET widecol.as_of;

-- A counter.
CREATE FOREIGN TABLE hits (page text, n bigint OPTIONS (counter 'true')) SERVER widecol OPTIONS (rowkey 'page');
SELECT widecol.create_index('hits', 'top', '{n DESC}');
INSERT INTO hits VALUES ('a', 1), ('b', 2), ('a', 2);
INSERT INTO hits VALUES ('b', 5);
TABLE hits_top;
TRUNCATE hits;
TABLE hits_top;

-- A trigger finds the earlier rows of its statement through the index, also from subtransactions that fail.
CREATE FUNCTION count_new() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    FOR try IN 1 .. 3 LOOP
        BEGIN
            new.at := to_timestamp((SELECT count(*) FROM states WHERE state = 'new'));
            ASSERT try > new.k % 4;
        EXCEPTION WHEN assert_failure THEN
        END;
    END LOOP;
    RETURN new;
END
$$;
CREATE TRIGGER count_new BEFORE INSERT ON states FOR EACH ROW EXECUTE FUNCTION count_new();
INSERT INTO states SELECT i, 'new' FROM generate_series(4001, 4006) i;
SELECT how($$SELECT count(*) FROM states WHERE state = 'new'$$);
SELECT k, extract(epoch FROM at)::integer AS seen FROM states WHERE state = 'new' ORDER BY k;
SELECT * FROM widecol.verify('states');

-- Under a TTL an entry ends with its cell, and the row goes on under NULL.  No write marks that moment.
CREATE FOREIGN TABLE sessions (k integer, state text OPTIONS (family 'brief'), owner text, at timestamptz)
    SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', "brief.ttl" '1 hour', ttl '1 day');
INSERT INTO sessions SELECT i, 's' || i, 'o', NULL FROM generate_series(10, 3000) i;
SELECT widecol.create_index('sessions', 'by_state', '{state}', '{owner}');
INSERT INTO sessions VALUES (1, 'on', 'live', now()), (2, 'on', 'lapsed', now() - interval '2 hours'),
                            (3, 'on', 'gone', now() - interval '2 days');
INSERT INTO sessions VALUES (4, 'on', 'lapsing', clock_timestamp() - interval '59:59.9' minute to second);
SELECT pg_sleep(0.1);
SELECT k, state, owner FROM sessions WHERE state = 'on' OR state IS NULL ORDER BY k;
SELECT how($$SELECT k, state, owner FROM sessions WHERE state = 'on'$$);
SELECT state, k FROM sessions ORDER BY state, k LIMIT 2;
SELECT how('SELECT state, k FROM sessions ORDER BY state, k LIMIT 2');
SELECT widecol.compact('sessions', major => true);
SELECT k, state, owner FROM sessions WHERE state = 'on' OR state IS NULL ORDER BY k;

-- A change of ttl rebuilds it, and revives nothing.
ALTER FOREIGN TABLE sessions OPTIONS (DROP "brief.ttl", DROP ttl);
SELECT * FROM sessions_by_state WHERE k < 10;
SELECT * FROM widecol.verify('sessions');

-- Indexes follow renames, moves, type changes and drops.
CREATE SCHEMA indexes_elsewhere;
ALTER FOREIGN TABLE calls RENAME COLUMN peer TO callee;
ALTER FOREIGN TABLE calls RENAME COLUMN phone TO caller;
ALTER FOREIGN TABLE calls RENAME TO records;
ALTER FOREIGN TABLE records ALTER duration TYPE bigint;
ALTER FOREIGN TABLE records DROP COLUMN charge;
ALTER FOREIGN TABLE records SET SCHEMA indexes_elsewhere;
SELECT table_name, name, columns, include, index_table FROM widecol.indexes WHERE table_name::text ~ 'records';
SELECT how($$SELECT caller, duration FROM indexes_elsewhere.records WHERE callee = 'q7'$$);
SELECT * FROM widecol.verify('indexes_elsewhere.records');
ALTER FOREIGN TABLE indexes_elsewhere.records SET SCHEMA indexes;
DROP SCHEMA indexes_elsewhere;

-- An index table is read with the privileges of its table, and written by nobody.
CREATE ROLE regress_index_reader;
GRANT USAGE ON SCHEMA indexes TO regress_index_reader;
GRANT SELECT (caller, callee) ON records TO regress_index_reader;
SET ROLE regress_index_reader;
SELECT caller FROM records WHERE callee = 'new';
SELECT count(*) FROM records_by_peer;
SELECT widecol.create_index('records', 'mine', '{duration}');
SELECT widecol.drop_index('records', 'by_peer');
RESET ROLE;
DELETE FROM records_by_peer;
TRUNCATE records_by_peer;

-- Mistakes.
SELECT widecol.create_index('records', 'by_peer', '{callee}');
SELECT widecol.create_index('records', 'x', '{nonesuch}');
SELECT widecol.create_index('records', 'x', '{}');
SELECT widecol.create_index('records', 'x', '{callee, callee}');
SELECT widecol.create_index('records', 'x', '{tags}');
SELECT widecol.create_index('records', 'x', '{spot}');
SELECT widecol.create_index('records', NULL, '{callee}');
SELECT widecol.create_index('records_by_peer', 'x', '{duration}');
SELECT widecol.create_index('pg_class', 'x', '{relname}');
SELECT widecol.drop_index('records', 'x');
INSERT INTO records (caller, started, callee) VALUES ('long', 1, repeat('x', 40000));
SELECT count(*) FROM records WHERE caller = 'long';

-- widecol.verify() finds an index that has lost its entries.
TRUNCATE states_by_state_hlog, states_by_state_files, states_by_state_chunks;
SELECT count(*) FROM widecol.verify('states') v WHERE v::text ~ 'has no entry for row';

-- A drop leaves nothing behind, and one that is rolled back leaves all.
BEGIN;
SELECT widecol.drop_index('records', 'by_peer');
ROLLBACK;
SELECT how($$SELECT caller FROM records WHERE callee = 'new'$$);
SELECT widecol.drop_index('records', 'by_peer');
SELECT how($$SELECT caller FROM records WHERE callee = 'new'$$);
DROP FOREIGN TABLE records, state_cells, states, hits, sessions;
SELECT relname FROM pg_class WHERE relnamespace = 'indexes'::regnamespace;

SET client_min_messages = warning;
DROP SCHEMA indexes CASCADE;
DROP ROLE regress_index_reader;
