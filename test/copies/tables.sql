-- Tables with some of everything that a copy must keep, partly flushed and partly not.
CREATE SCHEMA app;
CREATE TYPE app.mood AS ENUM ('sad', 'glad');
CREATE TYPE app.place AS (name text, moods app.mood[]);

CREATE FOREIGN TABLE app.calls (
    gone integer,
    phone text,
    started timestamptz,
    at timestamptz,
    peer text OPTIONS (family 'call'),
    duration integer OPTIONS (family 'call', qualifier 'seconds'),
    charge numeric OPTIONS (family 'bill'),
    tags jsonb OPTIONS (family 'tags', qualifier '*')
) SERVER widecol OPTIONS (
    rowkey 'phone, started DESC', timestamp_column 'at', splits '15, 17', versions '2', keep_deleted_cells 'true',
    "bill.compression" 'none', blocksize '1kB'
);
CREATE FOREIGN TABLE app.all_cells (
    phone text, started timestamptz, family text, qualifier text, ts timestamptz, value text
) SERVER widecol OPTIONS (cells_of 'app.calls');
SELECT FROM widecol.create_index('app.calls', 'by_peer', '{peer}', '{duration}');

INSERT INTO app.calls
SELECT i, (13 + i % 7) || '0' || i % 5, timestamptz '2026-03-01 00:00+00' + i * interval '1 hour', '2026-04-01 00:00+00',
       'peer ' || i % 11, nullif(i % 9, 0), i / 4.0, jsonb_build_object('t' || i % 3, i)
FROM generate_series(1, 150) i;
SELECT FROM widecol.flush('app.calls');
UPDATE app.calls SET charge = 1, at = '2026-04-02 00:00+00' WHERE duration < 3;
UPDATE app.calls SET charge = 2, at = '2026-04-03 00:00+00' WHERE duration = 1;
DELETE FROM app.calls WHERE duration = 4;
ALTER FOREIGN TABLE app.calls DROP gone, ALTER duration TYPE numeric, OPTIONS (SET versions '3');
SELECT FROM widecol.flush('app.calls'), widecol.split_region('app.calls', '1802');
UPDATE app.calls SET peer = 'peer 3', tags = '{"fresh": [1, null]}', at = '2026-04-04 00:00+00' WHERE duration = 5;
DELETE FROM app.calls WHERE duration = 6;

CREATE FOREIGN TABLE app.kinds (
    n numeric, host text, id uuid, address inet, raw bytea, day date, flag boolean,
    hits bigint OPTIONS (counter 'true'), f float8, span interval, doc jsonb, place app.place, during int4range
) SERVER widecol OPTIONS (rowkey 'n DESC, reverse(host), id, address, raw, day, flag', salt_buckets '3', ttl '900 years');
INSERT INTO app.kinds
SELECT round(i / 2.0, 2), i || '.é.example', md5(i::text)::uuid, inet '10.0.0.0' + i, int4send(i), date '2026-01-01' + i,
       i % 2 = 0, i, i / 8::float8, i * interval '25 hours', to_jsonb(ARRAY[i]), ('x', '{glad}')::app.place, int4range(0, i)
FROM generate_series(1, 6) i;
SELECT FROM widecol.create_index('app.kinds', 'by_f', '{f DESC}'), widecol.flush('app.kinds');
INSERT INTO app.kinds SELECT * FROM app.kinds WHERE flag;

CREATE TABLE app.parted (k integer, v text) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE app.low PARTITION OF app.parted FOR VALUES FROM (0) TO (10) SERVER widecol OPTIONS (rowkey 'k');
ALTER FOREIGN TABLE app.low ALTER v OPTIONS (ADD family 'f');
INSERT INTO app.parted VALUES (1, 'one'), (2, NULL);
