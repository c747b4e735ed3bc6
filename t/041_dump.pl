# Each way to dump a table restores it whole, or fails aloud.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolCopies qw(fill report copy_works);
use WidecolTest   qw(start_node create_extension);

my $node      = start_node('dump');
my $directory = PostgreSQL::Test::Utils::tempdir();
local @ENV{qw(PGHOST PGPORT)} = ( $node->host, $node->port );

$node->safe_psql( 'postgres', 'CREATE ROLE alice LOGIN; CREATE DATABASE prepared' );
create_extension( $node, 'prepared' );
$node->safe_psql( 'prepared', 'GRANT USAGE ON FOREIGN SERVER widecol TO alice' );

# With a true $prepared, it has the extension and the server.
sub new_database {
    my ( $name, $prepared ) = @_;
    $node->safe_psql( 'postgres',
        "CREATE DATABASE $name OWNER alice TEMPLATE " . ( $prepared ? 'prepared' : 'template0' ) );
    return $name;
}

sub dump_to {
    my ( $name, @arguments ) = @_;
    system_or_bail( 'pg_dump', '--no-sync', '--file', "$directory/$name", @arguments, 'source' );
    return "$directory/$name";
}

sub run_script {
    my ( $database, $path, @options ) = @_;
    $node->safe_psql( $database, "\\i $path", @options );
    return;
}

sub fails {
    my ( $database, $sql, $pattern, $name ) = @_;
    my ( undef, undef, $stderr ) = $node->psql( $database, $sql );
    return like( $stderr, $pattern, $name );
}

my @as_alice = ( extra_params => [ '--username', 'alice' ] );
fill( $node, new_database( 'source', 1 ), @as_alice );
my $report = report( $node, 'source' );
like( $report, qr/^calls\|116\|.*^index\|116$ .*^regions\|15[ ]17[ ]1802$ .*^faults\|0$/msx, 'the original is sound' );

my $plain = dump_to('plain');
run_script( new_database('plain'), $plain );
copy_works( $node, 'plain', $report, 'a plain dump' );

my $custom = dump_to( 'custom', '--format=custom' );
system_or_bail( 'pg_restore', '--clean', '--if-exists', '--single-transaction', '--dbname=plain', $custom );
copy_works( $node, 'plain', $report, 'a custom dump, restored over the tables with --clean,' );

my $parallel = dump_to( 'parallel', '--format=directory', '--jobs=3' );
system_or_bail( 'pg_restore', '--jobs=3', '--dbname', new_database('parallel'), $parallel );
copy_works( $node, 'parallel', $report, 'a parallel dump and restore' );

run_script( new_database( 'owner', 1 ), dump_to( 'owner', '--username=alice', '--schema=app', '--inserts' ),
    @as_alice );
copy_works( $node, 'owner', $report, 'a dump with --inserts, by an owner who is no superuser,' );

# The first release wrote this one. It is never made again.
run_script( new_database( 'version_1', 1 ), 'test/copies/format_1.sql' );
copy_works( $node, 'version_1', slurp_file('test/copies/format_1.out') =~ s/\n\z//r, 'a dump in format version 1' );

my $data = dump_to( 'data', '--data-only', '--disable-triggers' );
run_script( new_database('halves'), dump_to( 'schema', '--schema-only' ) );
is( $node->safe_psql( 'halves', 'SELECT count(*) FROM app.calls' ), 0, 'a dump of the schema has empty tables' );
run_script( 'halves', $data );
is( report( $node, 'halves' ), $report, 'a dump of the data fills them' );

# psql goes on after an error.
for my $script ( $data, $plain ) {
    my ( undef, undef, $stderr ) = $node->psql( 'halves', "\\i $script", on_error_stop => 0 );
    like( $stderr, qr/ERROR/, 'a second restore fails' );
    is( report( $node, 'halves' ), $report, 'and doubles nothing' );
}

$node->safe_psql( 'halves', 'DROP FOREIGN TABLE app.all_cells' );
for my $left_out (qw(hlog files chunks)) {
    run_script( 'halves',
        dump_to( $left_out, '--table=app.calls*', "--exclude-table-data=app.calls_$left_out", '--clean' ) );
    fails( 'halves', 'TABLE app.calls', qr/is damaged/, "a dump without the rows of calls_$left_out is noticed" );
}

my $rows = 'SELECT count(*), sum(charge) FROM app.calls';
$node->safe_psql( new_database( 'single', 1 ), 'CREATE SCHEMA app AUTHORIZATION alice' );
run_script( 'single', dump_to( 'bare', '--table=app.calls' ) );
fails( 'single', $rows, qr/no usable store.*pg_dump -t 'calls\*'/s, 'a table without its shadow tables is not empty' );
run_script( 'single', dump_to( 'starred', '--table=app.calls*', '--clean', '--if-exists' ) );
is( $node->safe_psql( 'single', $rows ), $node->safe_psql( 'source', $rows ),
    'the pattern in the hint takes the rows' );

system_or_bail( 'pg_restore', '--section=pre-data', '--dbname', new_database('unfinished'), $custom );
fails( 'unfinished', $rows, qr/no usable store.*restore is running/s, 'a table is unusable until its restore ends' );

$node->safe_psql( 'postgres', q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0} );
fails( 'latin', "\\i $plain", qr/written in encoding UTF8, but/, 'a restore into another encoding is refused' );

$node->command_fails_like(
    [ 'pg_dump', '--include-foreign-data=widecol', '--file', "$directory/doubled", 'source' ],
    qr/would hold the rows of table "\w+" twice/,
    '--include-foreign-data is refused where it would double the rows'
);

$node->safe_psql( 'postgres', 'CREATE DATABASE clone TEMPLATE source' );
copy_works( $node, 'clone', $report, 'a database made from a template' );
is( report( $node, 'source' ), $report, 'the template does not see the writes to its copy' );

done_testing();
