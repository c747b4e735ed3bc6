# A subscriber gets batches in the order of their commits, not of their ids, and so does its standby.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WidecolTest qw(start_node);

my $node = start_node( 'subscriber', allows_streaming => 'logical', conf => 'max_prepared_transactions = 1' );
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE FOREIGN TABLE t (k integer) SERVER widecol OPTIONS (rowkey 'k');
    CREATE DATABASE subscriber;
    SQL
my $publisher = $node->connstr('postgres');
my ($schema) = run_command( [ 'pg_dump', '--schema-only', $publisher ] );
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE PUBLICATION everything FOR ALL TABLES;
    SELECT pg_create_logical_replication_slot('copy', 'pgoutput');
    SQL
$node->safe_psql( 'subscriber', <<~"SQL" );
    $schema
    CREATE SUBSCRIPTION copy CONNECTION \$\$$publisher\$\$ PUBLICATION everything
        WITH (create_slot = false, copy_data = false, synchronous_commit = on);
    SQL

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup( $node, 'base', has_streaming => 1 );
$standby->start;

sub keys_after {
    my ($sql) = @_;
    $node->safe_psql( 'postgres', $sql );
    $node->wait_for_catchup('copy');
    $node->wait_for_catchup($standby);
    return join q{ }, map { $_->safe_psql( 'subscriber', 'SELECT array_agg(k ORDER BY k) FROM t' ) } $node, $standby;
}

is( keys_after(q{BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'late'; INSERT INTO t VALUES (2)}),
    '{2} {2}', 'the later write arrives first' );
is( keys_after(q{COMMIT PREPARED 'late'}), '{1,2} {1,2}', 'and the earlier one is found' );

my ( undef, undef, $stderr ) = $node->psql( 'subscriber', 'TRUNCATE t' );
like( $stderr, qr/filled by a subscription/, 'a subscriber refuses TRUNCATE' );

done_testing();
