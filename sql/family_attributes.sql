-- Each family attribute has an effect, and none changes a result.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA family_attributes;
SET search_path = family_attributes;

CREATE TABLE plain AS
SELECT 2 * i AS k, i % 10 AS n, 'the same words again and again, ' || md5(i::text) || ' and once more' AS words
FROM generate_series(1, 20000) i;

CREATE PROCEDURE make(name text, options text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE %I (k integer, n integer OPTIONS (family ''a''), words text OPTIONS (family ''b''))
                    SERVER widecol OPTIONS (rowkey ''k'' %s)', name, options);
    EXECUTE format('INSERT INTO %I TABLE plain', name);
    PERFORM widecol.flush(name::regclass);
END $$;
CREATE FUNCTION size(rel regclass, name text) RETURNS numeric
RETURN (SELECT bytes FROM widecol.families WHERE table_name = rel AND family = name);
CREATE FUNCTION explained(label text, query text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, format('strict $.**.%s', to_json(label))::jsonpath);
END $$;

-- The blocks that a query had to fetch from the shadow table.
CREATE FUNCTION misses(rel regclass, query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint := (SELECT block_cache_misses FROM widecol.stats_of(rel));
BEGIN
    EXECUTE format(query, rel);
    RETURN (SELECT block_cache_misses FROM widecol.stats_of(rel)) - before;
END $$;
CREATE FUNCTION gets(rel regclass, first integer, last integer) RETURNS numeric
RETURN (SELECT sum(misses(rel, 'SELECT * FROM %s WHERE k = ' || k)) FROM generate_series(first, last, 400) k);
CREATE FUNCTION scan(rel regclass) RETURNS bigint RETURN misses(rel, 'SELECT max(length(words)) FROM %s');

CALL make('usual', '');
CALL make('raw', $$, "b.compression" 'none', "a.compression" 'none', "a.data_block_encoding" 'none'$$);
CALL make('unpacked', $$, "a.compression" 'none', "a.data_block_encoding" 'fast_diff'$$);
CALL make('small', $$, blocksize '1kB', bloomfilter 'none'$$);
CALL make('uncached', $$, "b.blockcache" 'false'$$);
CALL make('resident', $$, in_memory 'true'$$);
SELECT count(*) FROM (TABLE usual INTERSECT TABLE raw INTERSECT TABLE unpacked INTERSECT TABLE small
                      INTERSECT TABLE uncached INTERSECT TABLE resident INTERSECT TABLE plain) same;

-- compression, of one family alone
SELECT size('raw', 'b') > 1.5 * size('usual', 'b'), size('unpacked', 'b') < 1.1 * size('usual', 'b');

-- data_block_encoding
SELECT size('raw', 'a') > 4 * size('unpacked', 'a');

-- blocksize
SELECT explained('Blocks Read', 'SELECT words FROM small') > 10 * explained('Blocks Read', 'SELECT words FROM usual');

-- bloomfilter: of these 100 keys, none exists
\set absent 'WHERE k = ANY (ARRAY(SELECT generate_series(1, 39999, 400)))'
SELECT explained('Bloom Skips', 'SELECT * FROM usual ' || :'absent') > 90,
       explained('Blocks Read', 'SELECT * FROM usual ' || :'absent') < 10,
       explained('Bloom Skips', 'SELECT * FROM small ' || :'absent') = 0,
       explained('Blocks Read', 'SELECT * FROM small ' || :'absent') > 90;

-- blockcache
\c
SET search_path = family_attributes;
SELECT gets('usual', 2, 2), gets('usual', 2, 2);
SELECT gets('uncached', 2, 2), gets('uncached', 2, 2);

-- widecol.block_cache_size: the table takes about 1.7 MB there
SET widecol.block_cache_size = '8MB';
SELECT gets('usual', 2, 40000) > 50, gets('usual', 2, 40000) = 0;
SET widecol.block_cache_size = '512kB';
SELECT gets('usual', 2, 40000) > 50, gets('usual', 2, 40000) > 50;

-- in_memory: its blocks outlast other tables' gets, and the usual ones do not
\c
SET search_path = family_attributes;
SET widecol.block_cache_size = '512kB';
SELECT gets('resident', 2, 2000) > 0, gets('unpacked', 2, 2000) > 0;
SELECT gets('usual', 2, 40000) > 0, gets('raw', 2, 40000) > 0;
SELECT gets('resident', 2, 2000) = 0, gets('unpacked', 2, 2000) > 0;

-- widecol.scan_cache_blocks
\c
SET search_path = family_attributes;
SET widecol.block_cache_size = '8MB';
SET widecol.scan_cache_blocks = off;
SELECT scan('usual') > 50, scan('usual') > 50;
SET widecol.scan_cache_blocks = on;
SELECT scan('usual') > 50, scan('usual') = 0;

-- Scans of ten times the cache leave hot blocks in it, with that setting on or off.
\c
SET search_path = family_attributes;
SET widecol.block_cache_size = '512kB';
SET widecol.scan_cache_blocks = on;
SELECT gets('usual', 2, 2000) > 0, gets('usual', 2, 2000) = 0;
SELECT scan('raw') > 50, scan('unpacked') > 50, scan('small') > 50;
SELECT gets('usual', 2, 2000) = 0;
SET widecol.scan_cache_blocks = off;
SELECT scan('raw') > 50, scan('unpacked') > 50, scan('small') > 50;
SELECT gets('usual', 2, 2000) = 0;

-- Blocks that were hot long ago give way to a query that is repeated now.
\c
SET search_path = family_attributes;
SET widecol.block_cache_size = '2MB';
SELECT scan('raw') > 50, scan('raw') = 0;
SELECT max(misses) > 50, min(misses) = 0 FROM (SELECT scan('usual') FROM generate_series(1, 6)) passes(misses);

-- A changed attribute reaches stored rows with the next major compaction.
ALTER FOREIGN TABLE raw OPTIONS (SET "b.compression" 'snappy');
SELECT size('raw', 'b') > 1.5 * size('usual', 'b');
SELECT widecol.compact('raw', major => true);
SELECT size('raw', 'b') < 1.1 * size('usual', 'b');

SET client_min_messages = warning;
DROP SCHEMA family_attributes CASCADE;
