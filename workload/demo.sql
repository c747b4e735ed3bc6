-- What scripts/demo runs. It expects the output of calls.sql in calls.csv.
CREATE EXTENSION widecol_fdw;
CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw;
CREATE FOREIGN TABLE calls (
    phone      text,
    started    timestamptz,
    peer       text         OPTIONS (family 'call'),
    direction  text         OPTIONS (family 'call'),
    duration   integer      OPTIONS (family 'call'),
    result     text         OPTIONS (family 'call'),
    cell_id    integer      OPTIONS (family 'radio'),
    imei       text         OPTIONS (family 'radio'),
    radio      text         OPTIONS (family 'radio'),
    signal_dbm smallint     OPTIONS (family 'radio'),
    plan       text         OPTIONS (family 'bill'),
    charge     numeric(8,2) OPTIONS (family 'bill'),
    roaming    boolean      OPTIONS (family 'bill'),
    note       text         OPTIONS (family 'bill')
) SERVER widecol OPTIONS (rowkey 'phone, started DESC', splits '15, 17, 18');

\timing on
\echo '\n-- Load'
\copy calls FROM 'calls.csv' (FORMAT csv)
SELECT widecol.flush('calls') \gset
SELECT start_key, end_key, rows, pg_size_pretty(bytes::numeric) AS size
FROM widecol.regions WHERE table_name = 'calls'::regclass ORDER BY start_key NULLS FIRST;
SELECT min(phone) AS phone FROM calls \gset

\echo '\n-- This phone''s calls in March'
SELECT started, peer, duration, charge FROM calls
WHERE phone = :'phone' AND started >= '2026-03-01' AND started < '2026-04-01';
EXPLAIN (ANALYZE, COSTS off) SELECT started, peer, duration, charge FROM calls
WHERE phone = :'phone' AND started >= '2026-03-01' AND started < '2026-04-01';

\echo '\n-- Its newest ten'
SELECT started, peer, duration FROM calls WHERE phone = :'phone' ORDER BY started DESC LIMIT 10;
EXPLAIN (ANALYZE, COSTS off)
SELECT started, peer, duration FROM calls WHERE phone = :'phone' ORDER BY started DESC LIMIT 10;
