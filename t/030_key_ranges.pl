# Random quals on every type of key give the rows of an ordinary table, before and after a flush.

use strict;
use warnings;

use Differential qw(prepare_differential rounds pick chance operand query agree);
use Test::More;
use WidecolTest qw(start_node);

my @small = qw(-32768 -256 -1 0 1 2 127 128 255 256 32767);
my @times = (
    '-infinity',
    '0001-01-01',
    '1999-12-31 23:59:59.999999',
    '2000-01-01',
    '2026-03-08',
    '2026-03-08 01:59',
    '2026-03-08 02:30',
    '2026-03-08 03:00',
    '2026-03-08 03:30',
    '2026-11-01 00:30',
    '2026-11-01 01:30',
    '2026-11-01 02:00',
    '2026-11-02 00:00:01',
    'infinity'
);
my @strings = ( q{}, "\x01", qw(% A Z a a%), 'a ', "a\x01", "a\x02", 'a\\_b', qw(a_b aa ab axb b ba é éa aé ÿ) );

# Some of each pool go into the table, and all into queries.
my %values = (
    smallint => \@small,
    integer  => [ @small, qw(-2147483648 32768 65536 2147483647) ],
    bigint   => [ @small, qw(-9223372036854775808 -2147483649 2147483648 4294967296 9223372036854775807) ],
    numeric  =>
      [qw(-Infinity -1e30 -256 -1.5 -1 -0.001 0 0.0001 0.5 1.00 1.5 2 100 255.5 10000 32767.5 1e30 Infinity NaN)],
    boolean     => [qw(false true)],
    text        => \@strings,
    varchar     => \@strings,
    bytea       => [ map { "\\x$_" } q{}, qw(00 0000 0001 01 0100 02 07 0700 0701 fe ff ff00 ffff) ],
    uuid        => [ map { substr $_ x 32, 0, 32 } qw(0 01 0001 7f 80 a0 fe f) ],
    date        => [ @times, '4713-01-01 BC', '300000-01-01' ],
    timestamp   => \@times,
    timestamptz => [ @times, '2026-11-01 01:30-04', '2026-11-01 01:45-04' ],
    inet        => [
        qw(0.0.0.0/0 10.0.0.0/8 10.0.0.1/8 10.0.0.0/9 10.0.0.0 10.0.0.1 10.128.0.0/9 255.255.255.255 ::/0 ::1 ffff::/16)
    ],
);
my @kin      = ( [qw(smallint integer bigint numeric)], [qw(date timestamp timestamptz)], [qw(text varchar)] );
my @patterns = ( q{}, qw(% a a% a_ a%b %b %a %é é% _ _% a%% %% a\\_% a\\_b% a\\\\% a\\%  %\\_b %_b), "a\x01%" );

sub value {
    my ($type) = @_;
    return chance(0.03) ? 'NULL' : q{'} . pick( @{ $values{$type} } ) . q{'};
}

# The type itself, or one that it can be compared with.
sub comparable {
    my ($type)  = @_;
    my ($group) = grep { " @{$_} " =~ / $type / } @kin;
    return $group && chance(0.4) ? pick( @{$group} ) : $type;
}

sub bound {
    my ($type) = @_;
    return operand( value($type), $type );
}

sub pattern_qual {
    my ( $column, $type ) = @_;
    return "$column LIKE " . operand( value('bytea') . q{::bytea || '%'}, 'bytea' ) if $type eq 'bytea';
    return pick(
        "$column LIKE " . operand( q{'} . pick(@patterns) . q{'}, 'text' ),
        "$column ~ " . operand( q{'} . pick(qw(^a ^a$ ^ab? ^a|b ^(a|é) a ^é. (?i)^a)) . q{'}, 'text' ),
        "$column ^@ " . bound('text'),
        "$column " . pick( '~<~', '~>=~', 'COLLATE "C" <', 'COLLATE "C" >=' ) . q{ } . bound('text')
    );
}

sub column_qual {
    my ( $column, $type ) = @_;
    return pattern_qual( $column, $type ) if $type =~ /text|varchar|bytea/ && chance(0.3);
    return pick( $column, "NOT $column", "$column IS TRUE", "$column IS NOT FALSE" )
      if $type eq 'boolean' && chance(0.3);
    my $other = comparable($type);
    my $op    = pick(qw(= = = < <= > >= <>));
    return pick(
        ( "$column $op " . bound($other) ) x 4,
        bound($other) . " $op $column",
        "$column BETWEEN " . bound($other) . ' AND ' . bound($other),
        "$column IN (" . join( ', ', map { bound($type) } 1 .. 3 ) . ')',
        "$column $op "
          . pick(qw(ANY ANY ALL)) . ' ('
          . operand( 'ARRAY[' . join( ', ', map { value($other) } 1 .. 3 ) . ']', "$other\[]" ) . ')',
        chance(0.3) ? "$column IS " . pick( 'NULL', 'NOT NULL' ) : ()
    );
}

sub row_qual {
    my ( $types, @columns ) = @_;
    splice @columns, pick( 0, -1 ), 1 if chance(0.5);
    my $bounds = join ', ', map { bound( comparable( $types->{$_} ) ) } @columns;
    return '(' . join( ', ', @columns ) . ') ' . pick(qw(< <= > >= =)) . " ($bounds)";
}

sub qual {
    my ( $depth, $types, @columns ) = @_;
    if ( $depth > 0 && chance(0.6) ) {
        my @operands = map { qual( $depth - 1, $types, @columns ) } 0 .. 1 + int rand 1.3;
        return ( chance(0.1) ? 'NOT (' : '(' ) . join( pick( ' AND ', ' OR ' ), @operands ) . ')';
    }
    return row_qual( $types, @columns ) if chance(0.15);
    my $column = pick( @columns, $columns[0], 'k' );
    return column_qual( $column, $types->{$column} );
}

sub create_tables {
    my ( $name, $type, $declared, @columns ) = @_;
    my @parts =
      map { ( $_ eq 'k' && $type eq 'text' && $name =~ /_0/ ? "reverse($_)" : $_ ) . pick( q{}, ' DESC' ) } @columns;
    my $options =
        q{rowkey '}
      . join( ', ', @parts )
      . q{', blocksize '1024'}
      . pick( q{}, q{}, q{, salt_buckets '3'}, ", salt_buckets '4', salt_columns '$columns[0]'" );
    my $stored = join ', ', map { "('$_')" } grep { $type eq 'boolean' || chance(0.8) } @{ $values{$type} };
    return <<~"SQL";
        CREATE TABLE plain.$name (k $declared, m smallint, n integer);
        CREATE FOREIGN TABLE wide.$name (k $declared, m smallint, n integer) SERVER widecol OPTIONS ($options);
        INSERT INTO plain.$name SELECT DISTINCT k::$type, m, n
        FROM (VALUES $stored) v (k), unnest('{-32768, 0, 1, 255, 32767}'::smallint[]) m, unnest('{-1, 0, 2, 2147483647}'::integer[]) n
        WHERE hashtext(k || m || n) % 4 <> 0;
        INSERT INTO wide.$name TABLE plain.$name;
        SQL
}

my $node = start_node( 'ranges', conf => "timezone = 'America/New_York'\nwidecol.maintenance = off" );
prepare_differential($node);

# A server may be built without ICU.
my $collation =
  $node->safe_psql( 'postgres', q{SELECT collname FROM pg_collation WHERE collname = 'en-x-icu'} ) || 'default';
my @kinds = (
    ( map { [ $_, /text|varchar/ ? qq{$_ COLLATE "C"} : $_ ] } sort keys %values ),
    [ 'text',   qq{text COLLATE "$collation"} ],
    [ 'text',   'public.word' ],
    [ 'bigint', 'public.amount' ]
);
my $setup = q{CREATE DOMAIN word AS text COLLATE "C"; CREATE DOMAIN amount AS bigint;};
my @queries;
while ( my ( $number, $kind ) = each @kinds ) {
    my $types = { k => $kind->[0], m => 'smallint', n => 'integer' };
    for my $layout ( 0, 1 ) {
        my $name    = "$kind->[0]${number}_$layout";
        my @columns = $layout ? qw(k m n) : @{ pick( [qw(m k n)], [qw(m n k)], [qw(k n m)] ) };
        $setup .= create_tables( $name, @{$kind}, @columns );
        for ( 1 .. rounds(25) ) {
            my $order = join ', ', map { $_ . pick( q{}, ' DESC' ) } @columns;

            # A dear operator makes the planner skip even through a small table.
            push @queries,
              query( "SELECT * FROM $name WHERE " . qual( 2, $types, @columns ) . pick( q{}, " ORDER BY $order" ),
                [ 'cpu_operator_cost=' . pick( 0.0025, 100 ) ] );
        }
    }
}
$node->safe_psql( 'postgres', $setup );
agree( $node, \@queries, ['jit=off'], 'in the MemStore' );
$node->safe_psql( 'postgres', 'SELECT widecol.flush(ftrelid) FROM pg_foreign_table' );
agree( $node, \@queries, ['jit=off'], 'in StoreFiles' );

done_testing();
