# Random whole queries give the rows of an ordinary table, with and without pushdown, over flushed, fresh, updated and
# deleted rows.

use strict;
use warnings;

use Differential qw(prepare_differential rounds pick chance operand query agree);
use Test::More;
use WidecolTest qw(start_node);

my %layouts = (
    rising   => q{rowkey 'a, b', splits '3, 6'},
    falling  => q{rowkey 'a, b DESC'},
    indexed  => q{rowkey 'a, b'},
    salted   => q{rowkey 'a DESC, b', salt_buckets '3'},
    bucketed => q{rowkey 'b, a', salt_buckets '4', salt_columns 'b'},
);
my @tables = ( ( sort keys %layouts ), 'parted' );
my %span   = ( a => 10, b => 150, n => 12 );

sub number {
    my ($column) = @_;
    return operand( int( rand $span{$column} + 2 ) - 1, 'integer' );
}

# The way to page through a key whose columns differ in direction.
sub tie_breaker {
    my ($t) = @_;
    my ( $op, $last ) = ( pick(qw(< >)), int rand $span{a} );
    return "($t.a $op= $last AND ($t.a " . pick( $op, $op, qw(< >) ) . " $last OR $t.b < " . number('b') . '))';
}

sub condition {
    my ($t)    = @_;
    my $column = pick(qw(a a b b n));
    my $op     = pick(qw(= = < <= > >= <>));
    return pick(
        ( "$t.$column $op " . number($column) ) x 5,
        "$t.$column IN (" . join( ', ', map { number($column) } 1 .. 3 ) . ')',
        "($t.a, $t.b) " . pick(qw(< >=)) . ' (' . number('a') . ', ' . number('b') . ')',
        tie_breaker($t),
        "$t.s $op " . operand( q{'s} . int( rand 5 ) . q{'}, 'text' ),
        "$t.x > " . operand( rand(30), 'numeric' ),
        "$t.tags ->> 'k" . int( rand 3 ) . "' " . pick( q{= '1'}, 'IS NULL' ),
        "$t.n IS " . pick( 'NULL', 'NOT NULL' ),
        "($t.a + $t.b) % 3 = 0"
    );
}

sub conditions {
    my ($t) = @_;
    my @terms = map { chance(0.2) ? '(' . condition($t) . ' OR ' . condition($t) . ')' : condition($t) } 1 .. rand 3;
    return join ' AND ', @terms ? @terms : 'true';
}

sub sort_by {
    my @columns = @_;
    return 'ORDER BY ' . join ', ', map { $_ . pick( q{}, q{}, ' DESC', ' DESC NULLS LAST' ) } @columns;
}

# An order without ties.
sub key_order {
    return sort_by( pick( 'a b', 'a b', 'a b', 'b a', 'n a b' ) =~ /(\w)/g );
}

sub limit {
    my $count = 'LIMIT ' . pick( 1, 3, 20, 200, 'ALL' );
    $count = 'LIMIT $$' if chance(0.3);
    return ( $count =~ s/\$\$/operand( int rand 40, 'bigint' ) =~ s{\(SELECT (.*)\)::bigint}{$1}r/er )
      . pick( q{}, q{}, ' OFFSET 1', ' OFFSET 70' );
}

sub columns {
    my ($t) = @_;
    my @all = ( qw(a b n s x), q{tags ->> 'k1'}, chance(0.2) ? 'tags' : () );
    return join ', ', map { "$t." . pick(@all) . " AS $t$_" } 0 .. rand 4;
}

sub aggregates {
    return join ', ', map {
        pick( 'count(*)', 'count(n)', 'sum(n)', 'sum(x)', 'avg(b)', 'min(a)', 'max(b)', 'min(s)', 'max(x)' )
          . ( chance(0.15) ? ' FILTER (WHERE ' . condition('t') . ')' : q{} )
    } 0 .. rand 2;
}

sub source {
    return pick(@tables) . ' t WHERE ' . conditions('t');
}

sub link_to_outer {
    return pick(
        't.a = o.a AND t.b = o.b',
        't.a = o.a',
        't.b = o.b',
        't.a = o.a AND t.b < o.n',
        't.a = o.n AND t.b = o.b + 1',
        '(t.a, t.b) > (o.a + 6, o.b)',
        't.a IN (o.a, o.n) AND t.b = 7'
    );
}

sub join_query {
    my $outer = pick( 'few', '(SELECT * FROM ' . pick(@tables) . ' WHERE b % 50 = 1 AND a > 4)' ) . ' o';
    my $inner = pick(@tables) . ' t';
    my $on    = link_to_outer() . ' AND ' . conditions('t');
    return pick(
        "SELECT o.a, o.b, @{[ columns('t') ]} FROM $outer @{[ pick( q{}, 'LEFT' ) ]} JOIN $inner ON $on",
        "SELECT o.a, o.b FROM $outer WHERE @{[ pick( q{}, 'NOT' ) ]} EXISTS (SELECT FROM $inner WHERE $on)",
"SELECT o.b, l.* FROM $outer, LATERAL (SELECT @{[ columns('t') ]} FROM $inner WHERE $on @{[ key_order() ]} @{[ limit() ]}) l",
        "SELECT o.b, l.* FROM $outer, LATERAL (SELECT @{[ aggregates() ]} FROM $inner WHERE $on) l",
        "SELECT o.b, l.* FROM $outer LEFT JOIN LATERAL (SELECT coalesce(t.n, o.n), t.b FROM $inner WHERE $on) l ON true"
    );
}

sub select_query {
    my $group = pick( 'a', 'a', 'b', 's', 'a, n' );
    return pick(
        "SELECT @{[ columns('t') ]} FROM @{[ source() ]}",
        ("SELECT @{[ columns('t') ]} FROM @{[ source() ]} @{[ key_order() ]} @{[ limit() ]}") x 3,
        "SELECT @{[ aggregates() ]} FROM @{[ source() ]}",
        "SELECT $group, @{[ aggregates() ]} FROM @{[ source() ]} GROUP BY $group " . pick( q{}, 'HAVING count(*) > 3' ),
        "SELECT DISTINCT @{[ columns('t') ]} FROM @{[ source() ]}",
        "SELECT DISTINCT $group FROM @{[ source() ]}",
        "SELECT $group FROM @{[ source() ]} GROUP BY $group @{[ sort_by( split /, /, $group ) ]} @{[ limit() ]}",
        "SELECT DISTINCT ON (a) a, b, s FROM @{[ source() ]} @{[ sort_by(qw(a b)) ]}",
        "SELECT a, b, sum(n) OVER (PARTITION BY a ORDER BY b) FROM @{[ source() ]} @{[ key_order() ]} @{[ limit() ]}",
"SELECT a, b FROM @{[ source() ]} UNION ALL SELECT a, b FROM @{[ source() ]} @{[ sort_by(qw(a b)) ]} @{[ limit() ]}"
    );
}

sub settings {
    my @parallel = qw(parallel_setup_cost=0 parallel_tuple_cost=0 min_parallel_table_scan_size=0);
    return [
        ( map { "enable_$_=off" } grep { chance(0.25) } qw(hashjoin mergejoin nestloop sort hashagg material memoize) ),
        ( map { "enable_partitionwise_$_=on" } grep { chance(0.3) } qw(join aggregate) ),
        chance(0.3)  ? 'cpu_operator_cost=10' : (),
        chance(0.05) ? @parallel              : 'max_parallel_workers_per_gather=0'
    ];
}

sub random_query {
    return query( chance(0.35) ? join_query() : select_query(), settings() ) if chance(0.9);
    my @moves =
      map { 'FETCH ' . pick( 3, 40, 'BACKWARD 2', 'FIRST', 'LAST', 'ABSOLUTE 17', 'RELATIVE -5' ) . ' FROM c' } 1 .. 5;
    return query( "SELECT @{[ columns('t') ]} FROM @{[ source() ]} @{[ key_order() ]} @{[ limit() ]}", settings(),
        @moves );
}

my $node = start_node( 'queries', conf => "jit = off\nwidecol.maintenance = off" );
prepare_differential($node);

my $columns = 'a integer, b integer, n integer, s text COLLATE "C", x numeric, tags jsonb';
my $wide =
  $columns =~ s/jsonb/jsonb OPTIONS (family 'tags', qualifier '*')/r =~ s/numeric/numeric OPTIONS (family 'x')/r;
$node->safe_psql( 'postgres', join q{}, <<~"SQL", map { <<~"EACH" } sort keys %layouts );
    CREATE TABLE plain.calls ($columns, PRIMARY KEY (a, b));
    CREATE VIEW plain.parted AS TABLE plain.calls;
    CREATE TABLE plain.few AS SELECT i % 11 AS a, i * 19 AS b, nullif(i, 3) AS n FROM generate_series(0, 7) i;
    ANALYZE plain.few;
    CREATE VIEW wide.few AS TABLE plain.few;
    CREATE TABLE wide.parted ($columns) PARTITION BY RANGE (a);
    CREATE FOREIGN TABLE wide.low ($wide) SERVER widecol OPTIONS (rowkey 'a, b');
    CREATE FOREIGN TABLE wide.high (unused date, $wide) SERVER widecol OPTIONS (rowkey 'a, b');
    ALTER FOREIGN TABLE wide.high DROP COLUMN unused;
    ALTER TABLE wide.parted ATTACH PARTITION wide.low FOR VALUES FROM (MINVALUE) TO (5);
    ALTER TABLE wide.parted ATTACH PARTITION wide.high FOR VALUES FROM (5) TO (MAXVALUE);
    SQL
    CREATE VIEW plain.$_ AS TABLE plain.calls;
    CREATE FOREIGN TABLE wide.$_ ($wide) SERVER widecol OPTIONS ($layouts{$_}, blocksize '2048');
    EACH

$node->safe_psql( 'postgres', <<~'SQL' );
    SELECT widecol.create_index('wide.indexed', 'by_n', '{n}');
    SELECT widecol.create_index('wide.indexed', 'by_s', '{s, b}', '{n, x}');
    SQL

# Runs statements on every table, named "@" in them, and then asks new queries.
sub change_and_ask {
    my ( $name, $sql, $flush ) = @_;
    $node->safe_psql( 'postgres', join q{}, map { $sql =~ s/@/$_/gr } 'plain.calls', map { "wide.$_" } @tables );
    $node->safe_psql( 'postgres', 'SELECT widecol.flush(ftrelid) FROM pg_foreign_table' ) if $flush;
    return agree(
        $node,
        [ map { random_query() } 1 .. rounds(120) ],
        [ map { "widecol.enable_pushdown=$_" } qw(on off) ], $name
    );
}

sub insert {
    my ($which) = @_;
    return <<~"SQL";
        INSERT INTO @ SELECT a, b, nullif((a * b) % 13, 12), 's' || b % 5, (b % 40) * 0.75, jsonb_build_object('k' || b % 3, a % 2)
        FROM generate_series(0, 9) a, generate_series(0, 149) b WHERE $which;
        SQL
}

change_and_ask( 'one file',                                    insert('b % 3 <> 0 AND a <> 4'),          1 );
change_and_ask( 'overlapping files, with updates and deletes', insert('b % 6 = 0 AND a > 3') . <<~'SQL', 1 );
    UPDATE @ SET n = n + 1, s = NULL WHERE b % 17 = 0;
    DELETE FROM @ WHERE a = 2 OR (a = 7 AND b > 90);
    SQL
change_and_ask( 'and fresh rows, updates and deletes', insert('b % 6 = 3 AND a < 6') . <<~'SQL', 0 );
    UPDATE @ SET x = x * 2, tags = tags - 'k1' || '{"k2": 1}' WHERE n = 4;
    DELETE FROM @ WHERE b IN (1, 2, 149) OR a = 9;
    SQL

done_testing();
