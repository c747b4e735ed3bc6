-- widecol.ddl_from_hbase()
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA from_hbase;
SET search_path = from_hbase;
CREATE VIEW points AS
SELECT table_name::text, string_agg(start_key, ' ' ORDER BY start_key COLLATE "C") FROM widecol.regions GROUP BY 1;

-- HBase's three ways to split.
SELECT widecol.ddl_from_hbase($$create 't1', 'f1', SPLITS => ['10', '20', '30', '40']$$) \gexec
SELECT widecol.ddl_from_hbase($$create 't2', 'f1', SPLITS_FILE => 'splits.txt', OWNER => 'johndoe'$$) AS ddl \gset
\getenv output PG_ABS_BUILDDIR
\set path :output '/results/splits.txt'
VALUES ('g'), ('p') \g :path
SELECT replace(:'ddl', 'splits.txt', :'path') AS ddl \gset
:ddl
SELECT widecol.ddl_from_hbase($$create 't3', 'f1', {NUMREGIONS => 15, SPLITALGO => 'HexStringSplit'}$$) \gexec
SELECT * FROM points WHERE table_name IN ('t1', 't2', 't3') ORDER BY 1;
INSERT INTO t1 VALUES ('25', '{"a": 1}'), ('25', '{"b": "two"}');
TABLE t1;

-- A file beats a list, which beats an algorithm; another server.
SELECT widecol.ddl_from_hbase($$create 't', 'f', SPLITS => ['a'], SPLITS_FILE => 'x', NUMREGIONS => 2$$, 'Other');
SELECT widecol.ddl_from_hbase($$create 't', 'f', {NUMREGIONS => 2, SPLITALGO => 'UniformSplit'}, SPLITS => [1, 2]$$);

-- Escapes: HBase reads upper-case \xNN itself, and Ruby reads what is in double quotes.
SELECT widecol.ddl_from_hbase($$create 'bytes', 'f', SPLITS => ['\x0A', '\x0a', "\x0b", "\0\xFF", 'it\'s']$$) \gexec
SELECT widecol.ddl_from_hbase($$create 'words', 'f', SPLITS => ['\x41', 'b,"c"', " d", "\u00e9"]$$) \gexec
SELECT widecol.ddl_from_hbase($$create 'even', 'f', NUMREGIONS => 4,
    SPLITALGO => 'org.apache.hadoop.hbase.util.RegionSplitter$UniformSplit'$$) \gexec
SELECT * FROM points WHERE table_name IN ('bytes', 'words', 'even') ORDER BY 1;

-- Every attribute, with a namespace, a repeated family and a last hash without braces.
SELECT widecol.ddl_from_hbase($$
hbase:001:0> t = create "Shop:order-lines", 'a', {NAME => 'b', VERSIONS => 9}, # replaced below
hbase:002:0*   {NAME => 'b', VERSIONS => '5', MIN_VERSIONS => 2, TTL => '2 DAYS 3 HOURS', KEEP_DELETED_CELLS => 'ttl',
hbase:003:1*    COMPRESSION => 'gz', BLOOMFILTER => 'ROWCOL', BLOCKSIZE => '64KB', BLOCKCACHE => false,
hbase:004:1*    IN_MEMORY => 'true', DATA_BLOCK_ENCODING => 'FAST_DIFF', REPLICATION_SCOPE => 1, SPLITS => ['x'],
hbase:005:1*    CONFIGURATION => {'hbase.hstore.blockingStoreFiles' => '10'}}, \
hbase:006:0*   {MAX_FILESIZE => '1G 512M', MEMSTORE_FLUSHSIZE => 134_217_728, DURABILITY => 'SKIP_WAL'},
hbase:007:0*   NAME => '0', TTL => 2147483647, DATA_BLOCK_ENCODING => 'NONE'
Created table Shop:order-lines
Took 1.2 seconds
=> Hbase::Table - Shop:order-lines
hbase:008:0> $$) \gexec
DROP SCHEMA "Shop" CASCADE;

-- Names stay names, and a family never takes a column name that is in use.
SELECT widecol.ddl_from_hbase($$create('default:a"; DROP TABLE t1; --', "it's", 'rowkey', 'xmin', 'old:',
    {NAME => 'a."b\\', VERSIONS => 2})$$) \gexec

-- Several commands.
SELECT widecol.ddl_from_hbase($$hbase(main):001:0> create_namespace 'ns'
0 row(s) in 0.1 seconds
hbase(main):002:0> create 'from_hbase:u', NAME => 'f', VERSIONS => 1
2 row(s) in 1.3 seconds

create 'v', 'f'; create 'w', 'g'
exit$$);

-- describe, as 1.x, early 2.x and later 2.x print it.
CREATE TABLE pasted (release text, output text);
INSERT INTO pasted VALUES ('1.x', $$hbase(main):003:0> describe 'd1'
Table d1 is ENABLED
d1, {TABLE_ATTRIBUTES => {MAX_FILESIZE => '134217728', coprocessor$1 => '|a.B|1001|', METADATA => {'k' => 'v'}}
COLUMN FAMILIES DESCRIPTION
{NAME => 'f', BLOOMFILTER => 'ROW', VERSIONS => '3', IN_MEMORY => 'false', KEEP_DELETED_CELLS => 'FALSE', DATA_BLOCK_ENCODING => 'NONE', TTL => '86400 SECONDS (1 DAY)', COMPRESSION => 'NONE', MIN_VERSIONS => '0', BLOCKCACHE => 'true', BLOCKSIZE => '65536', REPLICATION_SCOPE => '0'}
{NAME => 'two words', DATA_BLOCK_ENCODING => 'PREFIX_TREE', TTL => 'FOREVER', COMPRESSION => 'LZO'}
2 row(s) in 0.0210 seconds
$$), ('2.1', $$Table from_hbase:d2 is DISABLED
from_hbase:d2
COLUMN FAMILIES DESCRIPTION
{NAME => 'cf', VERSIONS => '1', EVICT_BLOCKS_ON_CLOSE => 'false', NEW_VERSION_BEHAVIOR => 'false', TTL => '45 SECONDS', COMPRESSION => 'SNAPPY', METADATA => {'CACHE_DATA_IN_L1' => 'true'}}

1 row(s)

QUOTAS
 TYPE => THROTTLE, THROTTLE_TYPE => REQUEST_SIZE, LIMIT => 10M/sec, SCOPE => MACHINE
1 row(s)
Took 0.0210 seconds$$), ('2.5', $$hbase:001:0> desc 'd3'
Table d3 is ENABLED
d3, {TABLE_ATTRIBUTES => {MEMSTORE_FLUSHSIZE => '134217728 B (128MB)', METADATA => {'hbase.store.file-tracker.impl' => 'DEFAULT'}}}
COLUMN FAMILIES DESCRIPTION
{NAME => 'a', INDEX_BLOCK_ENCODING => 'NONE', TTL => '172860 SECONDS (2 DAY 1 MINUTES)', BLOCKSIZE => '65536 B (64KB)'}

{NAME => 'b', BLOOMFILTER => 'ROWPREFIX_FIXED_LENGTH', CONFIGURATION => {'RowPrefixBloomFilter.prefix_length' => '10'}}

2 row(s)
Quota is disabled
Took 0.0210 seconds
hbase:002:0> $$);
SELECT widecol.ddl_from_hbase(output) FROM pasted ORDER BY release \gexec

-- On a terminal of any width, with any line ends, they mean the same.
SET client_min_messages = warning;
CREATE FUNCTION on_terminal(output text, width integer, line_end text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(rpad(substr(line, start, width), width), line_end ORDER BY number, start)
        FROM string_to_table(output, E'\n') WITH ORDINALITY AS lines(line, number),
             generate_series(1, greatest(length(line), 1), width) AS start);
SELECT release, count(*) FILTER (WHERE widecol.ddl_from_hbase(U&'\FEFF' || on_terminal(output, width, line_end))
                                       = widecol.ddl_from_hbase(output)), count(*)
FROM pasted, generate_series(40, 139) AS width, unnest(ARRAY[E'\n', E'\r\n']) AS line_end GROUP BY 1 ORDER BY 1;
SELECT widecol.ddl_from_hbase(U&'create\00A0''t'',\00A0''f''');

-- What cannot be read gets an error with its position.
SELECT widecol.ddl_from_hbase($$create 't', 'f',
    {NAME => 'g' VERSIONS => 2}$$);
SELECT widecol.ddl_from_hbase($$create 't', {NAME => 'f', COMPRESSION => 'RAR'}$$);
SELECT widecol.ddl_from_hbase(U&'create \2018t\2019, ''f''');
CREATE FUNCTION refusal(shell_text text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN widecol.ddl_from_hbase(shell_text);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT refusal(shell_text) FROM (VALUES
    (''), ($$describe 't'$$), ($$scan 't'$$), ($$create t, 'f'$$), ($$create 't'$$), ($$create 't', 'f$$),
    ($$create 't', 'f' 'g'$$), ($$create 't', {NAME => 'f'$$), ($$create 't', f$$), ($$create 't', ['f']$$),
    ($$create 't', 'a:b'$$), ($$create ':t', 'f'$$), ($$create 't', "\xFF"$$), ($$create 't', "\xZ"$$),
    ($$create "t#{i}", 'f'$$), ($${NAME => 'f'}$$),
    ($$create 't', 'f', SPLITS => (1..9).map$$), ($$create 't', 'f', SPLITS => ['a', '']$$),
    ($$create 't', 'f', SPLITS => 'a'$$), ($$create 't', 'f', NUMREGIONS => 4$$),
    ($$create 't', 'f', NUMREGIONS => 1, SPLITALGO => 'HexStringSplit'$$),
    ($$create 't', NAME => 'f', VERSIONS => 0$$), ($$create 't', NAME => 'f', VERSIONS => 99999999999999999999$$),
    ($$create 't', NAME => 'f', TTL => '60 SECONDS (1 DAY)'$$), ($$create 't', NAME => 'f', BLOCKSIZE => '17MB'$$),
    ($$create 't', NAME => '$$ || repeat('f', 60) || $$', VERSIONS => 2$$),
    ($$create 't', $$ || repeat('[', 1000)),
    ($$create 't'$$ || (SELECT string_agg(format(', %L', i), '') FROM generate_series(1, 257) i)),
    (repeat(' ', 5000000))
) AS bad(shell_text);

DROP SCHEMA from_hbase CASCADE;
