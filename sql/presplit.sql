-- Pre-split regions, with HBase's points.  t/040_splits_file.pl has the third way to give them.
CREATE SCHEMA presplit;
SET search_path = presplit;
SET timezone = 'UTC';
SET datestyle = 'ISO';

CREATE FUNCTION points(type text, options text, rowkey text DEFAULT 'k') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE t (k %s, v integer) SERVER widecol OPTIONS (rowkey %L, %s)',
                   type, rowkey, options);
    SELECT string_agg(start_key, ' | ' ORDER BY region) INTO result
    FROM widecol.regions WHERE table_name = to_regclass('t');
    DROP FOREIGN TABLE t;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\pset format unaligned
\pset tuples_only on

-- A list, in any order
SELECT points('text', $$splits '30,10, 40 ,20'$$);
SELECT points('text', $$splits '"a,b", " c", "say ""d"""'$$);
SELECT points('integer', $$splits '100, -5, 20'$$);
SELECT points('integer', $$splits '100, -5, 20'$$, 'k DESC, v');
SELECT points('numeric', $$splits '1.5, 1e3'$$);
SELECT points('text', $$splits 'ab, cd'$$, 'reverse(k)');
SELECT points('bytea', $$splits '\x0102, \x10\x00, row\xFF, abc'$$);
SELECT points('inet', $$splits '10.0.0.0, ::1'$$);
SELECT points('text', format('splits %L', list)) FROM unnest(ARRAY['a, b, a', 'a,,b', 'a,', '"a', '"a"b']) list;
SELECT points('integer', $$splits '1, 01'$$);
SELECT points('integer', $$splits '1, two'$$);
SELECT points('text', format('splits %L', repeat('x', 32768)));
SELECT points('integer', format('splits %L', string_agg(i::text, ','))) FROM generate_series(1, 65536) i;

-- An algorithm divides first, then multiplies.
SELECT points(type, format('numregions %L, splitalgo %L', n, algorithm))
FROM (VALUES ('text', 4, 'HexStringSplit'), ('text', 15, 'hexstringsplit'), ('uuid', 2, 'HexStringSplit'),
             ('text', 4, 'DecimalStringSplit'), ('text', 11, 'DecimalStringSplit'), ('bigint', 3, 'DecimalStringSplit'),
             ('bytea', 4, 'UniformSplit'), ('bytea', 7, 'UniformSplit'), ('date', 4, 'UniformSplit'),
             ('text', 1, 'UniformSplit'), ('text', 65537, 'UniformSplit'), ('text', 4, 'RandomSplit'))
    AS cases (type, n, algorithm);

-- One way at a time
SELECT points('text', $$numregions '4'$$);
SELECT points('text', $$splitalgo 'UniformSplit'$$);
SELECT points('text', $$splits 'a', numregions '4', splitalgo 'UniformSplit'$$);
SELECT points('text', $$splits 'a', salt_buckets '4'$$);
SELECT points('text', $$salt_buckets '4'$$);

-- A point is the first key of the region above it, and no later setting moves it.
SET timezone = 'Asia/Shanghai';
SET datestyle = 'ISO, DMY';
CREATE FOREIGN TABLE days (at timestamptz, v integer) SERVER widecol OPTIONS (rowkey 'at', splits '02/03/2026');
SET timezone = 'UTC';
SET datestyle = 'ISO, MDY';
INSERT INTO days VALUES ('2026-03-01 15:59:59', 1), ('2026-03-01 16:00', 2), ('2026-03-02', 3);
SELECT FROM widecol.flush('days');
SELECT start_key, end_key, rows FROM widecol.regions WHERE table_name = 'days'::regclass ORDER BY region;

-- The options can change while the table is empty.
ALTER FOREIGN TABLE days OPTIONS (SET splits '2026-01-01, 2027-01-01');
TRUNCATE days;
ALTER FOREIGN TABLE days OPTIONS (SET splits '2026-01-01, 2027-01-01');
SELECT start_key, end_key, rows FROM widecol.regions WHERE table_name = 'days'::regclass ORDER BY region;

SET client_min_messages = warning;
DROP SCHEMA presplit CASCADE;
