-- What test/fuzz/server.c works on.
CREATE FUNCTION fuzz(target text, corpus text, arguments text) RETURNS integer LANGUAGE c AS :'library', 'widecol_fuzz';
CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw;

-- One file with histories, a region map, and an HLog with each kind of edit.
CREATE FOREIGN TABLE stored (
    k text, n integer, price numeric, f float8, note text OPTIONS (family 'b'),
    hits bigint OPTIONS (family 'b', counter 'true'), tags jsonb OPTIONS (family 'm', qualifier '*')
) SERVER widecol OPTIONS (rowkey 'k, n DESC', versions '2', blocksize '1kB', "b.ttl" '100 years');
SELECT widecol.split_region('stored', 'z');
INSERT INTO stored
SELECT 'key ' || i / 4, i, i * 0.25, i / 10.0, repeat('note ', i % 4), i, jsonb_build_object('a', i, 'b' || i % 3, 'x')
FROM generate_series(1, 30) i;
UPDATE stored SET price = 7, note = NULL WHERE n % 5 = 0;
DELETE FROM stored WHERE n = 13;
SELECT widecol.flush('stored');
INSERT INTO stored VALUES ('key 1', 4, 1, 1, 'fresh', 1, '{"c": [1]}'), ('key 9', 1, NULL, NULL, NULL, NULL, NULL);
UPDATE stored SET tags = '{}', f = NULL WHERE n = 8;
DELETE FROM stored WHERE n = 9;

CREATE FOREIGN TABLE indexed (k text, a integer, b text) SERVER widecol OPTIONS (rowkey 'k', ttl '1 day');
SELECT widecol.create_index('indexed', 'indexed_by', '{a}', include => '{b}');

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a integer, b text[], c mood);
CREATE TABLE samples AS SELECT
    true AS bool, 1::smallint AS int2, 2 AS int4, 3::bigint AS int8, 1.5::real AS float4, 2.5::float8 AS float8,
    12.50 AS scaled, 1e40 + 0.5 AS numeric, 1.5::numeric(4, 2) AS fixed, text 'é' AS text, 'ab'::varchar(3) AS varchar,
    'a'::char(2) AS bpchar, bytea '\x0001' AS bytea, date '2026-01-01' AS date, time '12:00' AS time,
    timetz '12:00+01' AS timetz, timestamptz '2026-01-01' AS timestamptz, interval '1 day 2 s' AS interval,
    uuid 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11' AS uuid, inet '10.0.0.1/8' AS inet, cidr '::/0' AS cidr,
    json '{"a": 1}' AS json, jsonb '{"s": "x", "n": 1.5, "t": true, "z": null, "o": {"a": [1, "b", {}]}}' AS jsonb,
    '{{1, NULL}, {3, 4}}'::integer[] AS ints, mood 'glad' AS mood, ARRAY[(1, '{x}', 'sad')::pair] AS pairs,
    int4range(1, 5) AS range, nummultirange(numrange(1, 2), numrange(3, NULL)) AS multirange, point(1, 2) AS point,
    B'101'::varbit AS varbit, 'a:1 b'::tsvector AS tsvector, 'pg_class'::regclass AS regclass, 'n'::name AS name;

-- First inputs.  For "store", these are the statements that meet the damage.
CREATE TABLE seeds (target text, seed text);
INSERT INTO seeds VALUES
    ('store', $$SELECT stored::text FROM stored ORDER BY k DESC, n$$),
    ('store', $$SELECT tags ->> 'a' FROM stored WHERE k = 'key 5' AND n = 21$$),
    ('store', $$SELECT count(*), sum(price), max(f), min(n) FROM stored$$),
    ('store', $$SELECT note, sum(hits) FROM stored WHERE price > 2 AND note LIKE 'n%' GROUP BY note$$),
    ('store', $$SELECT widecol.flush('stored'), widecol.compact('stored', major => true)$$),
    ('hbase', $$create 't1', 'f1', SPLITS => ['10', "\x20\u00e9\101", '\x0A']$$),
    ('hbase', $$t = create("ns:t", {NAME => 'f', TTL => '2 DAYS', BLOCKSIZE => '1024 B (1KB)'}, NUMREGIONS => 1_5,
        SPLITALGO => 'UniformSplit') # comment$$),
    ('hbase', $$hbase(main):001:0> describe 't'
Table t is ENABLED
t, {TABLE_ATTRIBUTES => {MAX_FILESIZE => '1G', METADATA => {'k' => 'v'}}
COLUMN FAMILIES DESCRIPTION
{NAME => 'f', COMPRESSION => 'GZ', VERS
IONS =
> '1', DATA_BLOCK_ENCODING => 'NONE'}
1 row(s)
QUOTAS
0 row(s)
Took 0.02 seconds$$),
    ('options', $$rowkey=reverse("k") ASC, n DESC
salt_buckets=4
salt_columns=k, n$$),
    ('options', $$splits=a, "b,""c", \x01
ttl=1 year 2 days
blocksize=1.5 MB
compression=None$$),
    ('options', $$rowkey=n
numregions=7
splitalgo=DecimalStringSplit
min_versions=1$$);
INSERT INTO seeds SELECT 'options', unnest(ftoptions) FROM pg_foreign_table WHERE ftrelid = 'stored'::regclass;
INSERT INTO seeds SELECT 'index', option_value FROM pg_foreign_table, pg_options_to_table(ftoptions)
WHERE option_name = 'index_layout';
INSERT INTO seeds VALUES ('options', 'layout=key 0 k text asc0, marker 5/6/1/0/2, dropped cell 1 "a b" int4 cf 9223372036854775807/1/1/0/0');
