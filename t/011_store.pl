# The store's rarer paths: late commits, old snapshots, large transactions, undone spills and full shared memory.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node same_rows sql_fails);

my $node = start_node( 'store', conf => "widecol.maintenance = off\nwidecol.memstore_limit = 2MB" );
$node->safe_psql( 'postgres', 'CREATE EXTENSION dblink' );

# Runs SQL on a new table t. In it, "OTHER sql;" runs a statement in a second session.
sub answers {
    my ( $options, $sql ) = @_;
    my $connection = $node->connstr('postgres') =~ s/'/''/gr;
    $sql =~ s/^OTHER (.*);$/SELECT FROM dblink_exec(\$sql\$$1\$sql\$) \\gset/mg;
    $sql =~ s/^(FLUSH|COMPACT);$/SELECT widecol.\L$1\E('t'@{[ $1 eq 'FLUSH' ? q{} : ', true' ]}) \\gset/mg;
    return join q{ }, split /\n/, $node->safe_psql( 'postgres', <<~"SQL" );
        SET client_min_messages = warning;
        DROP FOREIGN TABLE IF EXISTS t;
        CREATE FOREIGN TABLE t (k integer, v text, n bigint OPTIONS (counter 'true'))
            SERVER widecol OPTIONS (rowkey 'k' $options);
        SELECT dblink_connect('$connection') \\gset
        $sql
        SQL
}

is(
    answers( q{},
        <<~'SQL' ), '1|new|2 1|new|3 2|late| 1|new|3 2|late|', 'a put that commits after a flush keeps its place' );
    OTHER BEGIN; INSERT INTO t VALUES (1, 'old', 1), (2, 'late', NULL);
    INSERT INTO t VALUES (1, 'new', 2);
    COMPACT;
    TABLE t;
    OTHER COMMIT;
    TABLE t;
    COMPACT;
    TABLE t;
    SQL

is( answers( q{}, <<~'SQL' ), '1|a| 1|a| 3|own| 1|c| 2|b| 3|own|', 'a snapshot outlives the MemStores of its epoch' );
    INSERT INTO t VALUES (1, 'a');
    BEGIN ISOLATION LEVEL REPEATABLE READ;
    SELECT 1 AS snapshot_taken \gset
    OTHER INSERT INTO t VALUES (1, 'b'), (2, 'b'); DO 'BEGIN PERFORM widecol.flush(''t''); END';
    OTHER INSERT INTO t VALUES (1, 'c'); DO 'BEGIN PERFORM widecol.flush(''t''); END';
    OTHER DO 'BEGIN PERFORM widecol.compact(''t'', true); END';
    OTHER DO 'BEGIN PERFORM FROM t; END';
    TABLE t;
    INSERT INTO t VALUES (3, 'own');
    TABLE t;
    COMMIT;
    TABLE t;
    SQL

is(
    answers( q{, memstore_flushsize '64kB'},
        <<~'SQL' ), '6000|6000 6000|6000 0 6000|6000 t', 'a large transaction flushes its own rows' );
    BEGIN;
    DO 'BEGIN FOR i IN 1..6000 LOOP INSERT INTO t VALUES (i, repeat(''x'', 20), 1); END LOOP; END';
    SAVEPOINT s;
    DO 'BEGIN FOR i IN 1..3000 LOOP INSERT INTO t VALUES (i, repeat(''y'', 20), 1); END LOOP; END';
    ALTER FOREIGN TABLE t DROP COLUMN v;
    SELECT count(*) FROM t \gset
    ROLLBACK TO s;
    SELECT count(v), sum(n) FROM t;
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET parallel_leader_participation = off;
    SELECT count(v || ''), sum(n + 0) FROM t;
    SELECT * FROM dblink('SELECT count(*) FROM t') AS other(n bigint);
    COMMIT;
    SELECT count(v), sum(n) FROM t;
    SELECT sum(length(data)) < 70000 FROM t_hlog;
    SQL

is( answers( q{}, <<~'SQL' ), '0 1 2 3 4 1||1 2||1 3||1 4||1 5||1', 'a spill that a trigger rolls back is made again' );
    CREATE TEMP TABLE seen (n bigint);
    CREATE FUNCTION pg_temp.look() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        n bigint;
    BEGIN
        BEGIN
            n := count(*) FROM t;
            IF n <> 3 THEN RAISE division_by_zero; END IF;
        EXCEPTION WHEN division_by_zero THEN
        END;
        INSERT INTO seen VALUES (n);
        RETURN NEW;
    END $$;
    CREATE TRIGGER look BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION pg_temp.look();
    INSERT INTO t SELECT i, NULL, 1 FROM generate_series(1, 5) i;
    TABLE seen;
    TABLE t;
    SQL

is(
    answers( q{},
        <<~'SQL' ), '0|300000|150000 1|299999|150000', 'a load of few keys, in more runs than are merged at once' );
    SET widecol.write_buffer = '64kB';
    INSERT INTO t SELECT i % 2, i, 1 FROM generate_series(1, 300000) i;
    TABLE t;
    SQL

is( answers( q{}, <<~'SQL' ), '1|5000|1', 'a key with a long chain of fresh writes' );
    INSERT INTO t VALUES (1, '0', 1);
    DO 'BEGIN FOR i IN 1..5000 LOOP UPDATE t SET v = v::integer + 1 WHERE k = 1; END LOOP; END';
    TABLE t;
    SQL

is( answers( q{, memstore_flushsize '16kB'}, <<~'SQL' ), 't 997|30000', 'a large transaction merges its own files' );
    BEGIN;
    DO 'BEGIN FOR i IN 0..299 LOOP
        INSERT INTO t SELECT (i * 100 + j) * 31 % 997, repeat(''x'', 100), 1 FROM generate_series(1, 100) j;
    END LOOP; END';
    SELECT count(*) < 30 FROM widecol.store_files WHERE table_name = 't'::regclass;
    COMMIT;
    SELECT count(*), sum(n) FROM t;
    SQL

is(
    answers( q{, memstore_flushsize '16kB'},
        <<~'SQL' ), '11 11 1', 'and its snapshot still shows what lies beneath them' );
    INSERT INTO t VALUES (0, NULL, 10);
    BEGIN ISOLATION LEVEL REPEATABLE READ;
    SELECT 1 AS snapshot_taken \gset
    OTHER DELETE FROM t;
    OTHER DO 'BEGIN PERFORM widecol.compact(''t'', true); END';
    INSERT INTO t SELECT j, repeat('x', 1000), 1 FROM generate_series(0, 70) j;
    SELECT n FROM t WHERE k = 0;
    DO 'BEGIN FOR i IN 1..12 LOOP
        INSERT INTO t SELECT j, repeat(''x'', 1000), 1 FROM generate_series(1, 70) j;
    END LOOP; END';
    SELECT n FROM t WHERE k = 0;
    COMMIT;
    SELECT n FROM t WHERE k = 0;
    SQL

is( answers( q{}, <<~'SQL' ), '1 2 3 4 5 6 7', 'index entries follow spills that are undone one after another' );
    SELECT FROM widecol.create_index('t', 'by_v', '{v}') \gset
    CREATE FUNCTION pg_temp.look() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        FOR i IN 1..3 LOOP
            BEGIN
                PERFORM count(*) FROM t;
                IF i < 3 OR NEW.k = 3 THEN RAISE division_by_zero; END IF;
            EXCEPTION WHEN division_by_zero THEN
            END;
        END LOOP;
        RETURN NEW;
    END $$;
    CREATE TRIGGER look BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.k % 3 = 0) EXECUTE FUNCTION pg_temp.look();
    INSERT INTO t SELECT i, i FROM generate_series(1, 7) i;
    SELECT k FROM t_by_v;
    SQL

is( answers( q{}, <<~'SQL' ), '{"3000": 1} {"3000": 1}', 'a map whose row is deleted again and again' );
    ALTER FOREIGN TABLE t ADD m jsonb OPTIONS (family 'm', qualifier '*');
    DO 'BEGIN FOR i IN 1..3000 LOOP
        DELETE FROM t;
        INSERT INTO t (k, m) VALUES (1, jsonb_build_object(i, 1));
    END LOOP; END';
    SELECT m FROM t;
    FLUSH;
    SELECT m FROM t;
    SQL

is( answers( q{}, <<~'SQL' ), '40001 40001 1|other|', 'an error in the middle of a spill comes again with the next' );
    SELECT FROM widecol.create_index('t', 'by_v', '{v}') \gset
    CREATE FUNCTION pg_temp.look() RETURNS integer LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM count(*) FROM t;
        RETURN 2;
    EXCEPTION WHEN serialization_failure THEN
        RETURN nextval('caught');
    END $$;
    CREATE TEMP SEQUENCE caught START 40001;
    BEGIN ISOLATION LEVEL REPEATABLE READ;
    SELECT 1 AS snapshot_taken \gset
    OTHER INSERT INTO t VALUES (1, 'other');
    \set ON_ERROR_STOP off
    INSERT INTO t VALUES (1, 'own'), (pg_temp.look(), 'own');
    \echo :SQLSTATE
    COMMIT;
    SELECT currval('caught');
    TABLE t;
    SQL

$node->safe_psql( 'postgres', 'INSERT INTO t (k, n) VALUES (1, 9223372036854775807)' );
$node->restart;
sql_fails( $node, 'BEGIN; TRUNCATE t; INSERT INTO t VALUES (2); ROLLBACK; INSERT INTO t (k, n) VALUES (1, 1)',
    qr/22003/, 'a TRUNCATE that is rolled back hides no overflow' );

is( answers( q{}, <<~'SQL' ), '1.00 3.000 1.00 3.000 1.00 3.000', 'a key prints as its last write did' );
    CREATE FOREIGN TABLE forms (k numeric, at timestamptz, a integer OPTIONS (family 'a'), b integer OPTIONS (family 'b'))
        SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at', "a.ttl" '1 day');
    INSERT INTO forms VALUES (1.0, '2020-01-01', NULL, 1), (3.0, '2020-01-01', 1, NULL);
    SELECT widecol.flush('forms') \gset
    INSERT INTO forms VALUES (1.00, '2021-01-01', 1, NULL), (1.00, '2021-01-02', 1, NULL), (3.000, '2019-01-01', NULL, 1);
    SELECT k FROM forms;
    SELECT widecol.flush('forms') \gset
    SELECT k FROM forms;
    SELECT widecol.compact('forms', true) \gset
    SELECT k FROM forms;
    SELECT fault FROM widecol.verify('forms');
    SQL

# Six tables of about 1 MB of MemStore each, and one that alone is over the limit.
my @tables = map { "full_$_" } 1 .. 7;
$node->safe_psql( 'postgres',
        "CREATE FOREIGN TABLE $_ (k integer, v text) SERVER widecol OPTIONS (rowkey 'k');"
      . "INSERT INTO $_ SELECT i, md5(i::text) FROM generate_series(1, @{[ /7/ ? 30000 : 8000 ]}) i" )
  for @tables;
same_rows(
    $node,
    join( ' UNION ALL ', map { "SELECT count(*), max(v) FROM $_" } @tables, @tables ),
    join( ' UNION ALL ',
        map { 'SELECT count(*), max(md5(i::text)) FROM generate_series(1, ' . ( /7/ ? 30000 : 8000 ) . ') i' } @tables,
        @tables ),
    'MemStores that do not fit in shared memory'
);

done_testing();
