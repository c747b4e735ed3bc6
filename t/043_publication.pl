# A publication FOR ALL TABLES breaks nothing, and its subscriber gets the rows by way of the shadow tables.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use WidecolCopies qw(fill report copy_works);
use WidecolTest   qw(start_node);

my $node = start_node( 'publication', allows_streaming => 'logical' );
local @ENV{qw(PGHOST PGPORT)} = ( $node->host, $node->port );

$node->safe_psql( 'postgres', 'CREATE PUBLICATION everything FOR ALL TABLES; CREATE DATABASE subscriber' );
fill( $node, 'postgres' );
my $report = report( $node, 'postgres' );

# Within one cluster, a subscription cannot create its own slot.
my ($schema) = run_command( [ 'pg_dump', '--schema-only', '--no-publications', 'postgres' ] );
my $publisher = $node->connstr('postgres');
$node->safe_psql( 'postgres',   q{SELECT pg_create_logical_replication_slot('copy', 'pgoutput')} );
$node->safe_psql( 'subscriber', <<~"SQL" );
    $schema
    CREATE SUBSCRIPTION copy CONNECTION \$\$$publisher\$\$ PUBLICATION everything WITH (create_slot = false);
    SQL
$node->wait_for_subscription_sync( $node, 'copy', 'subscriber' );
is( report( $node, 'subscriber' ), $report, 'a subscriber has the rows, versions, regions and indexes' );

copy_works( $node, 'postgres', $report, 'a published database' );
$node->safe_psql( 'postgres', q{TRUNCATE app.low; INSERT INTO app.low VALUES (3, 'three')} );
$node->wait_for_catchup('copy');
is( report( $node, 'subscriber' ), report( $node, 'postgres' ), 'the subscriber follows writes and maintenance' );

for my $write ( q{INSERT INTO app.low VALUES (4, 'four')}, q{SELECT widecol.flush('app.low')} ) {
    my ( undef, undef, $stderr ) = $node->psql( 'subscriber', $write );
    like( $stderr, qr/filled by a subscription/, "the subscriber refuses $write" );
}

done_testing();
