# Damage outside a query's key ranges does not fail it, though the planner samples the whole table and a parallel scan
# divides it. Each query runs on a new connection, which has no sample yet.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node sql_fails);

my $node = start_node( 'elsewhere', conf => 'widecol.maintenance = off' );
$node->safe_psql( 'postgres', <<~'SQL' );
    CREATE FOREIGN TABLE t (a integer, b integer, v integer) SERVER widecol OPTIONS (rowkey 'a, b', splits '100');
    INSERT INTO t SELECT a, b, b % 10 FROM generate_series(0, 199) a, generate_series(1, 100) b;
    SELECT widecol.flush('t');
    UPDATE t_chunks SET data = set_byte(data, 0, get_byte(data, 0) # 1) WHERE id = (SELECT max(id) FROM t_chunks);
    SQL
sql_fails( $node, 'SELECT * FROM t WHERE a = 150', qr/XX001/, 'the upper region is damaged' );

my %answers = (
    'SELECT count(*) FROM t WHERE a < 50 AND v = 3'                            => 500,
    'SELECT count(*) FROM t WHERE a < 50 AND b = 3'                            => 50,
    'SELECT count(*) FROM t WHERE a = (SELECT 7)'                              => 100,
    'SELECT count(*) FROM (SELECT v, sum(b) FROM t WHERE a < 50 GROUP BY v) g' => 10,
);
is( $node->safe_psql( 'postgres', $_ ), $answers{$_}, $_ ) for sort keys %answers;

my $parallel = $node->safe_psql( 'postgres', <<~'SQL' );
    SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0;
    EXPLAIN ANALYZE SELECT sum(b * v) FROM t WHERE a < 90;
    SQL
like( $parallel, qr/Parallel Foreign Scan.*Rows Examined: 9000\b/s, 'a parallel scan opens no other region' );

done_testing();
