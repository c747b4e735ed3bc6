# A streaming standby, its promotion, and point-in-time recovery.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WidecolCopies qw(fill report copy_works);
use WidecolTest   qw(start_node sql_fails);

my $primary = start_node( 'primary', allows_streaming => 1, has_archiving => 1, conf => 'hot_standby_feedback = on' );
$primary->safe_psql( 'postgres', <<~'SQL' );
    CREATE FOREIGN TABLE wide (k integer, v bigint) SERVER widecol
        OPTIONS (rowkey 'k', memstore_flushsize '4kB', blocksize '1kB');
    CREATE TABLE plain (k integer PRIMARY KEY, v bigint);
    INSERT INTO wide SELECT i, 0 FROM generate_series(1, 500) i;
    INSERT INTO plain TABLE wide;
    SQL
$primary->backup('base');
fill( $primary, 'postgres' );
my $report = report( $primary, 'postgres' );

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup( $primary, 'base', has_streaming => 1 );
$standby->start;
$primary->wait_for_catchup($standby);
is( report( $standby, 'postgres' ), $report, 'a standby has the rows, versions, regions and indexes' );
sql_fails( $standby, $_, qr/25006/, "a standby refuses $_" )
  for 'INSERT INTO wide VALUES (0, 0)', q{SELECT widecol.flush('wide')}, q{SELECT widecol.compact('wide')};

# Each transaction changes both tables alike, so every snapshot must show them equal.
my $directory = PostgreSQL::Test::Utils::tempdir();
append_to_file( "$directory/write", <<~'SQL' );
    \set k random(1, 600)
    \set step random(1, 40)
    BEGIN;
    UPDATE plain SET v = v + 1 WHERE k BETWEEN :k AND :k + 9;
    UPDATE wide SET v = v + 1 WHERE k BETWEEN :k AND :k + 9;
    INSERT INTO plain VALUES (:k, 0) ON CONFLICT DO NOTHING;
    INSERT INTO wide VALUES (:k, 0) ON CONFLICT DO NOTHING;
    DELETE FROM plain WHERE k = :k + :step;
    DELETE FROM wide WHERE k = :k + :step;
    \if :step < 5
    ROLLBACK;
    \else
    COMMIT;
    \endif
    \if :step % 10 = 0
    SELECT widecol.flush('wide'), widecol.compact('wide', :step = 40);
    \endif
    SQL
$primary->safe_psql( 'postgres', <<~'SQL' );
    CREATE TABLE finished ();
    CREATE PROCEDURE compare(OUT differences bigint) LANGUAGE plpgsql AS $$
    BEGIN
        LOOP
            SELECT count(*) INTO differences FROM wide FULL JOIN plain USING (k, v) WHERE wide IS NULL OR plain IS NULL;
            EXIT WHEN differences > 0 OR EXISTS (TABLE finished);
            COMMIT;
        END LOOP;
    END $$;
    SQL
$primary->wait_for_catchup($standby);
my $reader = IPC::Run::start(
    [ 'psql', '-XAt', '-c', 'CALL compare(NULL)', $standby->connstr('postgres') ],
    '>&',
    \my $differences,
    IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default)
);
my $dumper;
for my $split ( 200, 400 ) {
    system_or_bail( 'pgbench', '-n', '-t100', "--random-seed=$split", "-f$directory/write",
        $primary->connstr('postgres') );
    $primary->safe_psql( 'postgres', "SELECT widecol.split_region('wide', '$split')" );
    $dumper //= IPC::Run::start( [ 'pg_dump', '--no-sync', "--file=$directory/dump", $standby->connstr('postgres') ] );
}
$primary->safe_psql( 'postgres', 'INSERT INTO finished DEFAULT VALUES' );
$reader->finish;
is( $differences, "0\n", 'a standby reads right during writes, flushes, compactions and splits' );

$dumper->finish or BAIL_OUT('pg_dump failed');
$primary->safe_psql( 'postgres', 'CREATE DATABASE restored' );
$primary->safe_psql( 'restored', "\\i $directory/dump" );
is(
    $primary->safe_psql( 'restored', 'TABLE wide ORDER BY k' ),
    $primary->safe_psql( 'restored', 'TABLE plain ORDER BY k' ),
    'a dump taken there meanwhile is consistent'
);

my $rows     = 'SELECT * FROM wide ORDER BY k';
my $at_point = $primary->safe_psql( 'postgres', $rows );
$primary->safe_psql( 'postgres', <<~'SQL' );
    SELECT pg_create_restore_point('before_mistake');
    TRUNCATE wide, plain;
    INSERT INTO wide VALUES (1, 1), (2, 2);
    INSERT INTO plain TABLE wide;
    SQL
my $segment = $primary->safe_psql( 'postgres', 'SELECT pg_walfile_name(pg_switch_wal())' );
$primary->wait_for_catchup($standby);

# This session has read the table as a standby's, and then writes it.
is( $standby->safe_psql( 'postgres', <<~"SQL" ), "1|1\n2|2\nt\n1|10\n2|2\n3|3", 'a session outlives a promotion' );
    $rows;
    SELECT pg_promote();
    INSERT INTO wide VALUES (1, 10), (3, 3);
    $rows;
    SQL
copy_works( $standby, 'postgres', $report, 'a promoted standby' );
$standby->stop('immediate');

$primary->poll_query_until( 'postgres', "SELECT last_archived_wal >= '$segment' FROM pg_stat_archiver" )
  or BAIL_OUT('the WAL was not archived');
my $recovered = PostgreSQL::Test::Cluster->new('recovered');
$recovered->init_from_backup( $primary, 'base', has_restoring => 1, standby => 0 );
$recovered->append_conf( 'postgresql.conf', <<~'CONF' );
    recovery_target_name = 'before_mistake'
    recovery_target_action = promote
    recovery_target_timeline = current
    archive_mode = off
    CONF
$recovered->start;
$recovered->poll_query_until( 'postgres', 'SELECT NOT pg_is_in_recovery()' ) or BAIL_OUT('recovery did not end');
is( $recovered->safe_psql( 'postgres', $rows ), $at_point, 'recovery stops at the chosen point' );
copy_works( $recovered, 'postgres', $report, 'a recovered backup' );

done_testing();
