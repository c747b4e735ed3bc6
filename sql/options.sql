-- Options are checked when the DDL runs, each on its own and all together.
CREATE SCHEMA options;
SET search_path = options;

-- Tries a table, and leaves none behind.
CREATE FUNCTION try(options text, columns text DEFAULT 'k text, at timestamptz, v integer') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE t (%s) SERVER widecol %s', columns, 'OPTIONS (' || options || ')');
    DROP FOREIGN TABLE t;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format(E'%s %s\n    %s', SQLSTATE, SQLERRM, hint);
END $$;
\pset format unaligned
\pset tuples_only on

-- Names
SELECT try($$rowkey 'k', colour 'red'$$);
SELECT try($$rowkey 'k', "cf.rowkey" 'k'$$);
SELECT try($$rowkey 'k', "nope.ttl" '5'$$);
SELECT try($$rowkey 'k'$$, $$k text, v text OPTIONS (ttl '5')$$);
SELECT try($$rowkey 'k', layout 'key 0 k text asc0'$$);
SELECT try($$rowkey 'k', index_of 'other'$$);
CREATE SERVER bad FOREIGN DATA WRAPPER widecol_fdw OPTIONS (rowkey 'k');
CREATE USER MAPPING FOR PUBLIC SERVER widecol OPTIONS (user 'me');

-- Values
SELECT try('rowkey ''k'', ' || option) FROM unnest(ARRAY[
    $$on_duplicate 'ignore'$$, $$versions '0'$$, $$versions '2147483648'$$, $$versions '1.5'$$, $$min_versions '2'$$,
    $$ttl '0'$$, $$ttl '-1 day'$$, $$ttl 'soon'$$, $$ttl '1001 years'$$, $$keep_deleted_cells 'maybe'$$,
    $$compression 'gz'$$, $$bloomfilter ''$$, $$blocksize '1023'$$, $$blocksize '17MB'$$, $$blockcache '2'$$,
    $$data_block_encoding 'zip'$$, $$max_filesize '1 parsec'$$, $$memstore_flushsize 'nan'$$, $$salt_buckets '257'$$
]) option;

-- Case and surrounding space do not matter, and sizes and times come in several forms.
SELECT option, try('rowkey ''k'', ' || option) FROM unnest(ARRAY[
    $$on_duplicate ' ERROR '$$, $$compression 'Snappy'$$, $$versions ' 2147483647 '$$, $$in_memory 'TRUE '$$,
    $$ttl 'FOREVER'$$, $$ttl '86400'$$, $$ttl '2 DAYS 3 HOURS'$$, $$ttl 'P1Y'$$, $$keep_deleted_cells 'TTL'$$,
    $$blocksize '1024'$$, $$blocksize '16 mb'$$, $$max_filesize '1.5GB'$$, $$bloomfilter 'ROWCOL'$$,
    $$data_block_encoding 'FAST_DIFF'$$, $$versions '2', min_versions '2'$$, $$"cf.versions" '3'$$
]) option;

-- The rowkey
SELECT try(NULL);
SELECT try(NULL, 'rowkey bytea, v text');
SELECT key, try(format('rowkey %L', key)) FROM unnest(ARRAY[
    ' K , at desc', 'reverse( k ) DESC, v ASC', '"k"', 'nope', '"K"', 'k,', 'k at', 'k, k', 'reverse(k', 'reverse(v)', '"k', ''
]) key;
SELECT try($$rowkey '"a, ""b""" DESC, desc'$$, '"a, ""b""" text, "desc" integer');
SELECT type, try($$rowkey 'k'$$, 'k ' || type) FROM unnest(ARRAY['float8', 'jsonb', 'integer[]']) type;

-- Options that name columns
SELECT try($$rowkey 'k', salt_columns 'k'$$);
SELECT try($$rowkey 'k', salt_buckets '4', salt_columns 'v'$$);
SELECT try($$rowkey 'k', timestamp_column 'v'$$);
SELECT try($$rowkey 'k, at', timestamp_column 'at'$$);
SELECT try($$rowkey 'k', ttl_column 'at', ttl '5'$$);
SELECT try($$rowkey 'k, at', ttl_column 'at', ttl '5', min_versions '1'$$);

-- Column options
SELECT try($$rowkey 'k'$$, 'k text' || rest) FROM unnest(ARRAY[
    $$ OPTIONS (family 'f')$$,
    $$, v text OPTIONS (family '')$$,
    $$, v text OPTIONS (family 'a:b')$$,
    $$, v text OPTIONS (qualifier '*')$$,
    $$, v text OPTIONS (counter 'true')$$,
    $$, v text, w text OPTIONS (qualifier 'v')$$,
    $$, v jsonb OPTIONS (qualifier '*'), w jsonb OPTIONS (qualifier '*')$$,
    $$, v text, w text OPTIONS (family 'f.g "h", i', qualifier 'v')$$
]) rest;

-- Limits: the last that is accepted, and the first that is not
SELECT try(format('rowkey %L', string_agg('c' || i, ',')), string_agg(format('c%s int', i), ','))
FROM generate_series(32, 33) n, generate_series(1, n) i GROUP BY n ORDER BY n;
SELECT try(NULL, 'rowkey int,' || string_agg(format('c%s int OPTIONS (family %1$L)', i), ','))
FROM generate_series(256, 257) n, generate_series(1, n) i GROUP BY n ORDER BY n;
SELECT try(NULL, 'rowkey int,' || string_agg(format('c%s int', i), ','))
FROM generate_series(1599, 1600) n, generate_series(1, n) i GROUP BY n ORDER BY n;

-- A server's options are defaults for new tables only.
CREATE SERVER thrifty FOREIGN DATA WRAPPER widecol_fdw OPTIONS (versions '3', "a.ttl" '60', "z.ttl" '70');
CREATE FOREIGN TABLE inherits (rowkey text, v text OPTIONS (family 'a')) SERVER thrifty;
CREATE FOREIGN TABLE overrides (rowkey text, v text OPTIONS (family 'a')) SERVER thrifty
    OPTIONS (versions '2', ttl '5');
ALTER SERVER thrifty OPTIONS (SET versions '9');
SELECT ftrelid::regclass, option_name, option_value FROM pg_foreign_table, pg_options_to_table(ftoptions)
WHERE ftrelid IN ('inherits'::regclass, 'overrides'::regclass) AND option_name NOT IN ('store', 'layout')
ORDER BY ftrelid::regclass::text, option_name;

-- The refused tables have left nothing behind.
DROP SERVER thrifty CASCADE;
SELECT count(*) FROM pg_class WHERE relnamespace = 'options'::regnamespace;
DROP SCHEMA options CASCADE;
