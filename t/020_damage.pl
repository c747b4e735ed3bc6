# Damage to any shadow table gives data_corrupted or the right rows, widecol.verify finds it, and
# widecol.salvage keeps all that it has spared. WIDECOL_LONG_TESTS=1 runs more rounds, WIDECOL_SEED others.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node same_rows sql_fails);

my $rounds = $ENV{WIDECOL_LONG_TESTS} ? 100 : 2;
my $node   = start_node( 'damage', allows_streaming => 1, conf => "widecol.maintenance = off\nautovacuum = off" );
srand( $ENV{WIDECOL_SEED} // 1 );

sub sql {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

# Each key is written once, so that any row that is not in "plain" is wrong. Keys up to 3000 are in two files.
sql(<<~'SQL');
    CREATE TABLE plain AS
    SELECT i AS k, md5(i::text) AS a, i * 0.25 AS b, jsonb_build_object('x', i, 'y' || i % 7, md5(i || 'y')) AS m
    FROM generate_series(1, 3300) i;
    CREATE FOREIGN TABLE t (k integer, a text, b numeric OPTIONS (family 'b'), m jsonb OPTIONS (family 'm', qualifier '*'))
    SERVER widecol OPTIONS (rowkey 'k', blocksize '4kB');
    SELECT widecol.split_region('t', '1501');
    INSERT INTO t SELECT * FROM plain WHERE k <= 3000;
    SELECT widecol.flush('t');
    INSERT INTO t SELECT * FROM plain WHERE k BETWEEN 3001 AND 3290;
    INSERT INTO t SELECT * FROM plain WHERE k > 3290;

    CREATE FUNCTION below(n bigint) RETURNS integer RETURN floor(random() * n);

    -- Damages one row, or two.
    CREATE PROCEDURE damage(shadow regclass, how text) LANGUAGE plpgsql AS $$
    DECLARE
        a record;
        b record;
        start integer;
        n integer;
        store text := format('UPDATE %s SET data = $1 WHERE id = $2 AND part = $3', shadow);
    BEGIN
        EXECUTE format('SELECT * FROM %s ORDER BY random() LIMIT 1', shadow) INTO a;
        EXECUTE format('SELECT * FROM %s WHERE data <> $1 ORDER BY random() LIMIT 1', shadow) INTO b USING a.data;
        start := below(length(a.data));
        n := 1 + below(least(length(a.data) - start, 200));
        CASE how
        WHEN 'flipped bit' THEN
            a.data := set_byte(a.data, start, get_byte(a.data, start) # (1 << below(8)));
        WHEN 'missing range' THEN
            a.data := overlay(a.data PLACING '' FROM start + 1 FOR n);
        WHEN 'swapped range' THEN
            a.data := substr(a.data, start + 2) || substr(a.data, 1, start + 1);
            a.data := CASE WHEN start + 1 = length(a.data) THEN substr(a.data, 2) || substr(a.data, 1, 1) ELSE a.data END;
        WHEN 'swapped rows' THEN
            EXECUTE store USING a.data, b.id, b.part;
            a.data := b.data;
        WHEN 'renumbered row' THEN
            EXECUTE format('UPDATE %s SET part = part + 500 WHERE id = $1 AND part = $2', shadow) USING a.id, a.part;
        WHEN 'flipped id' THEN
            EXECUTE format('UPDATE %s SET id = id # (1::bigint << $3) WHERE id = $1 AND part = $2', shadow)
            USING a.id, a.part, below(64);
        WHEN 'missing row' THEN
            -- An HLog batch of one row that is gone as a whole is a write that never was.
            IF shadow = 't_hlog'::regclass THEN
                SELECT * INTO a FROM t_hlog WHERE id IN (SELECT id FROM t_hlog WHERE part > 0) ORDER BY random() LIMIT 1;
            END IF;
            EXECUTE format('DELETE FROM %s WHERE id = $1 AND part = $2', shadow) USING a.id, a.part;
        END CASE;
        EXECUTE store USING a.data, a.id, a.part;
    END $$;

    -- What is wrong with how the table answers, or NULL.
    CREATE FUNCTION wrong_answer(query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        same boolean;
    BEGIN
        EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q) = ARRAY(SELECT q::text FROM (%s) q)',
                       format(query, 't'), format(query, 'plain')) INTO same;
        RETURN CASE WHEN NOT same THEN 'wrong rows from ' || query END;
    EXCEPTION WHEN data_corrupted THEN
        RETURN CASE WHEN SQLERRM !~ '^table "t" is damaged .*"t_(hlog|files|chunks)"' THEN SQLERRM END;
    END $$;
    SQL

is( sql(q{SELECT count(*) FROM widecol.verify('t')}), 0, 'a sound table has no faults' );
for my $shadow (qw(t_chunks t_files t_hlog)) {
    for my $how (
        'flipped bit',
        'missing range',
        'swapped range',
        'swapped rows',
        'renumbered row',
        'flipped id',
        'missing row'
      )
    {
        my $round = <<~"SQL";
            BEGIN;
            CALL damage('$shadow', '$how');
            SELECT complaint FROM unnest(ARRAY[
                'SELECT * FROM %I ORDER BY k', 'SELECT count(*), sum(b), max(k) FROM %I',
                'SELECT k FROM %I WHERE b > 700 ORDER BY k DESC',
                'SELECT a, m -> ''x'' FROM %I WHERE k IN (7, 1234, 2999, 3295) ORDER BY k']) query,
                wrong_answer(query) complaint
            WHERE complaint IS NOT NULL;
            SELECT 'verify finds nothing' WHERE NOT EXISTS (SELECT FROM widecol.verify('t'));
            CREATE TABLE loss AS
            SELECT CASE WHEN count(rows_lost) = count(*) THEN sum(rows_lost) END AS lost FROM widecol.salvage('t');
            SELECT 'after salvage: ' || fault FROM widecol.verify('t');
            SELECT 'wrong row ' || k FROM t LEFT JOIN plain p USING (k) WHERE (t.a, t.b, t.m) IS DISTINCT FROM (p.a, p.b, p.m);
            SELECT lost || ' rows were to be lost' FROM loss WHERE (SELECT count(*) FROM t) + lost <> 3300;
            SELECT 'fresh rows are lost' FROM t WHERE k > 3000 HAVING count(*) < 300 AND '$shadow' <> 't_hlog';
            SELECT 'stored rows are lost' FROM t WHERE k <= 3000 HAVING count(*) < 3000 AND '$shadow' <> 't_chunks';
            ROLLBACK;
            SQL
        is( sql( 'SET seed = ' . rand() . ";\n" . $round x $rounds ), q{}, "$how in $shadow" );
    }
}
same_rows( $node, 'TABLE t', 'TABLE plain', 'a rollback undoes damage and salvage' );

# Part numbers hold the table's number above 20 bits: 0 is the directory, 1 the keys, 2 the filters, then families.
my $file = sql('SELECT min(id) FROM t_chunks');

sub chunk {
    my ( $table, $number ) = @_;
    return "id = $file AND part = ($table << 20) + $number";
}

sub flip {
    my ( $where, $byte ) = @_;
    return "UPDATE t_chunks SET data = set_byte(data, $byte, get_byte(data, $byte) # 1) WHERE $where;";
}

my $damaged = qr/XX001: table "t" is damaged in file $file of "t_chunks"/;

# LevelDB checks no checksum unless asked to, and trusts a footer.
sql_fails( $node, 'BEGIN;' . flip( chunk( 3, 1 ), 4000 ) . 'SELECT max(a) FROM t', $damaged, 'checksums are checked' );
is( sql( 'BEGIN;' . flip( chunk( 3, 1 ), 4000 ) . 'SELECT count(b) FROM t' ), 3300, 'other families can be read' );
for my $handles (qw(00ffffffffffffffff7f00ffffffffffffffff7f 000000fbffffffffffffffff01 ffffffffffffffffffffff 00)) {
    sql_fails( $node, <<~"SQL", $damaged, "a footer that starts with $handles" );
        BEGIN;
        UPDATE t_chunks SET data = overlay(data PLACING '\\x$handles' FROM length(data) - 47) WHERE @{[ chunk( 0, 0 ) ]};
        TABLE t;
        SQL
}
sql_fails( $node, <<~"SQL", qr/$damaged.*lacks block/s, 'the filters of another file, checksums and all' );
    BEGIN;
    UPDATE t_chunks c SET data = overlay(c.data PLACING substr(other.data, 1, 1000) FROM 1)
    FROM t_chunks other WHERE c.id = $file AND c.part = 2 << 20 AND other.id <> c.id AND other.part = c.part;
    SELECT * FROM t WHERE k = 7;
    SQL

# An error that skipped LevelDB's frames would leak the buffer of each read.
is( sql( <<~"SQL" ), "5000\nt\n1", 'errors beneath LevelDB leak nothing and leave the table usable' );
    BEGIN;
    DELETE FROM t_chunks WHERE @{[ chunk( 3, 1 ) ]};
    CREATE FUNCTION fails() RETURNS boolean LANGUAGE plpgsql
    AS 'BEGIN PERFORM a FROM t WHERE k = 300; RETURN false; EXCEPTION WHEN data_corrupted THEN RETURN true; END';
    CREATE FUNCTION kilobytes() RETURNS integer
    RETURN substring(pg_read_file('/proc/self/status'), 'VmData:\\s*(\\d+)')::integer;
    SELECT fails(), kilobytes() AS before \\gset
    SELECT count(*) FROM generate_series(1, 5000) WHERE fails();
    SELECT kilobytes() - :before < 10000;
    SELECT count(a) FROM t WHERE k = 1;
    SQL

is( sql( <<~"SQL" ), "t_chunks|t|t|t\n1\nt", 'verify names the keys that are lost' );
    BEGIN;
    @{[ flip( chunk( 3, 1 ), 4000 ) ]}
    CREATE TABLE fault AS SELECT * FROM widecol.verify('t');
    SELECT relation, id = $file, rows_lost < 200, to_key::integer - from_key::integer = rows_lost FROM fault;
    SELECT count(*) FROM widecol.salvage('t');
    SELECT min(k) > from_key::integer AND max(k) = to_key::integer
    FROM (TABLE plain EXCEPT TABLE t) d, fault GROUP BY from_key, to_key;
    SQL

for my $case (
    [ 'a filter',            flip( chunk( 2, 0 ), 10 ) ],
    [ 'the whole file list', 'DELETE FROM t_files WHERE id IN (SELECT id FROM t_chunks);' ],
    [ 'stray chunks',        'INSERT INTO t_chunks SELECT id + 1000000, part, data FROM t_chunks;' ],
  )
{
    is( sql( <<~"SQL" ), "t\n3300\n0", "salvage loses no row to $case->[0]" );
        BEGIN;
        $case->[1]
        SELECT count(*) > 0 FROM widecol.salvage('t');
        SELECT count(*) FROM (TABLE t INTERSECT TABLE plain) d;
        SELECT count(*) FROM widecol.verify('t');
        SQL
}

# A file that is written again keeps its versions, deletes and counters.
sql(<<~'SQL');
    CREATE FOREIGN TABLE v (k integer, a text, n bigint OPTIONS (counter 'true'), m jsonb OPTIONS (qualifier '*'))
    SERVER widecol OPTIONS (rowkey 'k', versions '3');
    CREATE FOREIGN TABLE v_cells (k integer, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'v');
    INSERT INTO v SELECT i, 'old', 1, '{"p": 1}' FROM generate_series(1, 30) i;
    SELECT widecol.flush('v');
    INSERT INTO v SELECT i, 'new', 2, '{"p": 2, "q": 3}' FROM generate_series(1, 20) i;
    DELETE FROM v WHERE k % 3 = 0;
    INSERT INTO v (k, n) VALUES (3, 5);
    UPDATE v SET a = NULL, m = m - 'p' WHERE k % 5 = 0;
    SELECT widecol.flush('v');
    CREATE TABLE v_before AS TABLE v_cells;
    CREATE TABLE v_rows AS TABLE v;
    UPDATE v_files SET data = '';
    SELECT widecol.salvage('v');
    SQL
same_rows( $node, 'TABLE v_cells', 'TABLE v_before', 'salvage keeps versions and deletes' );
same_rows( $node, 'TABLE v',       'TABLE v_rows',   'and the rows that they make' );

is( sql( <<~"SQL" ), 't_chunks', 'verify reads the partitions of a table' );
    BEGIN;
    CREATE TABLE parent (LIKE plain) PARTITION BY RANGE (k);
    ALTER TABLE parent ATTACH PARTITION t DEFAULT;
    @{[ flip( chunk( 3, 1 ), 4000 ) ]}
    SELECT relation FROM widecol.verify('parent');
    SQL

# Indexes.
sql(q{SELECT widecol.create_index('t', 't_by_a', '{a}'); SELECT widecol.flush('t_by_a')});
is( sql(q{SELECT count(*) FROM widecol.verify('t')}), 0, 'a sound index has no faults' );
for my $case (
    [
        'damaged', 'UPDATE t_by_a_chunks SET data = set_byte(data, 9, get_byte(data, 9) # 1) WHERE part = 1 << 20',
        't_by_a_chunks'
    ],
    [ 'stale', 'DELETE FROM t_hlog WHERE id = (SELECT max(id) FROM t_hlog)', 't_by_a' ],
  )
{
    is( sql( <<~"SQL" ), "$case->[2]\n0\n0", "a $case->[0] index is found and built again" );
        BEGIN;
        INSERT INTO t VALUES (0, 'zero');
        $case->[1];
        SELECT DISTINCT relation FROM widecol.verify('t');
        SELECT count(*) FROM widecol.salvage('t');
        SELECT count(*) FROM widecol.verify('t');
        SQL
}
sql(q{SELECT widecol.drop_index('t', 't_by_a'); CREATE ROLE reader; GRANT ALL ON t TO reader});
sql_fails( $node, "SET ROLE reader; SELECT widecol.$_('t')", qr/42501/, "$_ needs ownership" ) for qw(verify salvage);

# Damage on the disk, where no trigger sees it.
sub overwrite {
    my ( $relation, $offset, $bytes ) = @_;
    my $path = $node->data_dir . q{/} . sql("CHECKPOINT; SELECT pg_relation_filepath('$relation')");
    $node->stop;
    open my $handle, '+<:raw', $path or BAIL_OUT("$path: $!");
    seek $handle, $offset, 0;
    print {$handle} $bytes;
    close $handle or BAIL_OUT("$path: $!");
    $node->start;
    return;
}

my $page = sql( 'VACUUM FULL t_chunks; SELECT (ctid::text::point)[0] FROM t_chunks WHERE ' . chunk( 3, 1 ) );
overwrite( 't_chunks', $page * 8192, 'x' x 5000 );
sql_fails( $node, 'TABLE t', qr/XX001/, 'a torn page is an error' );
is( sql(q{SELECT relation, fault ~ 'invalid page' FROM widecol.verify('t')}), 't_chunks|t', 'which verify reports' );
sql_fails( $node, q{SELECT widecol.salvage('t')}, qr/XX001: cannot salvage/, 'and salvage does not guess at' );
sql('SET zero_damaged_pages = on; SET client_min_messages = error; VACUUM FULL t_chunks');
my $lost = sql(q{SELECT sum(rows_lost) FROM widecol.salvage('t')});
ok( $lost > 0 && $lost < 600, "once the page is gone, salvage loses only its $lost rows" );
sql('INSERT INTO t SELECT * FROM plain ON CONFLICT DO NOTHING');
sql(q{SELECT widecol.flush('t'); SELECT widecol.compact('t', major => true)});
same_rows( $node, 'TABLE t', 'TABLE plain', 'and the table works as before' );

sql('UPDATE v_files SET data = data || data');
$node->set_standby_mode;
$node->restart;
is( sql(q{SELECT DISTINCT relation, pg_is_in_recovery() FROM widecol.verify('v')}), 'v_files|t',
    'verify on a standby' );

done_testing();
