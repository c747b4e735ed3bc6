# Random filters, cutoffs and aggregates give what an ordinary table gives, wherever the rows are stored.
# WIDECOL_SEED picks other rows and queries, and WIDECOL_LONG_TESTS=1 asks twenty times as many.
use strict;
use warnings;

use Differential qw(pick chance rounds);
use Test::More;
use WidecolTest qw(start_node);

my $seed    = $ENV{WIDECOL_SEED} // 1;
my $queries = rounds(100);
srand $seed;

# Each column's type and values, lowest first. Sums of the floats are exact, so the order of the rows cannot show.
my @integers = ( -32_768, -100, -1, 0, 1, 2, 3, 7, 100, 32_767 );
my @floats   = qw(-Infinity -64 -0.5 -0 0 0.25 0.5 1 3 100 Infinity NaN);
my @words    = ( q{}, qw(100 101 20 A Z a a_b abcdefgh abcdefgh1 abcdefgh2 axb b), 'z' x 70, "\xc3\xa9" );
my @times    = ( '-infinity', '1999-12-31', '2026-03-08', '2026-03-08 02:30', '2026-11-01 01:30', 'infinity' );
my %columns  = (
    small  => [ 'smallint',     @integers ],
    medium => [ 'integer',      -2_147_483_648, @integers, 2_147_483_647 ],
    big    => [ 'bigint',       '-9223372036854775808', @integers, 4_294_967_296, '9223372036854775807' ],
    single => [ 'real',         @floats ],
    double => [ 'float8',       @floats ],
    price  => [ 'numeric(8,2)', qw(-999999.99 -1.5 0 0.15 0.3 1 7 100 999999.99) ],
    number => [
        'numeric',
        qw(-Infinity -1e30 -288230376151711743 -1.5 0 0.000 1e-40 1e-20 0.3 1 1.0 1.00 7 288230376151711743 1e30),
        qw(Infinity NaN)
    ],
    flag     => [ 'boolean',     qw(false true) ],
    word     => [ 'text',        @words ],
    phrase   => [ 'phrase',      @words ],
    caseless => [ 'caseless',    @words ],
    label    => [ 'varchar(80)', @words ],
    padded   => [ 'char(3)',     q{}, qw(A a ab abc b) ],
    blob     => [ 'bytea',       qw(\\x \\x00 \\x07 \\x0700 \\x0701 \\xff) ],
    day      => [ 'date',        @times ],
    clock    => [ 'timestamp',   @times ],
    instant  => [ 'timestamptz', @times ],
    span     => [ 'interval',    '-1 day', '0', '1 hour', '2 days', '1 year' ],
    id       => [ 'uuid',        map { $_ x 32 } qw(0 7 8 f) ],
    address  => [ 'inet',        qw(10.0.0.0/8 10.0.0.1 10.1.0.1 192.168.0.1 ::1) ],
    mood     => [ 'mood',        qw(sad fine happy) ],
    amount   => [ 'amount',      @integers ],
);
my @stored = sort keys %columns;

my %readable = (
    %columns,
    shop           => [ 'text',    map { "s$_" } 0 .. 4 ],
    serial         => [ 'integer', map { $_ * 250 } 0 .. 9 ],
    "(tags->>'a')" => [ 'text',    @words ],
);
my @numbers    = qw(small medium big single double price number amount serial);
my @strings    = ( qw(word label shop), "(tags->>'a')" );
my @comparable = ( \@numbers, \@strings, [qw(day clock instant)] );

sub literal {
    my ($column) = @_;
    my ( $type, @values ) = @{ $readable{$column} };
    return chance(0.04) ? "NULL::$type" : sprintf q{'%s'::%s}, pick(@values), $type;
}

# The column whose values another is compared with: itself, or one of a related type.
sub peer_of {
    my ($column) = @_;
    for my $class (@comparable) {
        return pick( @{$class} ) if chance(0.4) && grep { $_ eq $column } @{$class};
    }
    return $column;
}

sub comparison {
    my $column   = pick( sort keys %readable );
    my $peer     = peer_of($column);
    my $operator = pick(qw(= = <> < <= > >=));
    my $value    = chance(0.2) ? '(SELECT ' . literal($peer) . ')' : literal($peer);
    my $list     = join ', ', map { literal($peer) } 1 .. rand 5;
    return pick(
        ("$column $operator $value") x 3,
        "$value $operator $column",
        "$column BETWEEN $value AND " . literal($peer),
        ( map { "$column $operator $_ (ARRAY[$list]::$readable{$peer}[0]\[])" } qw(ANY ALL) ),
        "$column IS " . pick( 'NULL', 'NOT NULL' ),
    );
}

sub condition {
    my ($depth) = @_;
    return 'NOT (' . condition( $depth - 1 ) . ')' if $depth > 0 && chance(0.15);
    if ( $depth > 0 && chance(0.5) ) {
        return '(' . join( pick( ' AND ', ' OR ' ), map { condition( $depth - 1 ) } 0 .. 1 + rand 2 ) . ')';
    }
    return comparison() if chance(0.85);
    return pick(
        'flag',
        'flag IS ' . pick( q{}, 'NOT ' ) . pick(qw(TRUE FALSE UNKNOWN)),
        '(' . comparison() . ') IS ' . pick(qw(TRUE FALSE)),
        pick(@strings) . pick( ' LIKE ', ' NOT LIKE ', ' ILIKE ' ) . pick( q{'a%'}, q{'%1'}, q{'a\_b'}, q{'_'} ),
        pick(@strings) . pick( q{ ~ '^[a-z]+$'}, q{ ^@ 'abc'} ),
        q{address << '10.0.0.0/8'},
    );
}

# Which of 1.0 and 1.00, 0 and -0, or A and a stands for both depends on the order of the rows.
sub canonical {
    my ( $column, $expression ) = @_;
    return "trim_scale($expression)" if $column eq 'number';
    return "lower($expression)"      if $column eq 'caseless';
    return $column =~ /^(?:single|double)$/ ? "$expression + 0" : $expression;
}

sub aggregate {
    my $filter = chance(0.2) ? ' FILTER (WHERE ' . condition(1) . ')' : q{};
    my $sorted = pick( @numbers, qw(word phrase caseless label shop padded day clock instant span address mood) );
    return pick(
        "count(*)$filter",
        'count(' . pick( @stored, 'shop' ) . ")$filter",
        ( map { "$_(" . pick(@numbers) . ")$filter" } qw(sum sum avg) ),
        ( map { canonical( $sorted, "$_($sorted)$filter" ) } qw(min max) ),
        pick( 'bool_and(flag)', 'bool_or(flag)', 'bit_xor(medium)' ) . $filter,
    );
}

sub first_rows {
    my $order = pick( @stored, 'serial' ) . pick( q{}, ' DESC' ) . pick( q{}, q{}, ' NULLS FIRST', ' NULLS LAST' );
    return "ORDER BY $order, shop, serial LIMIT " . pick( 1, 5, 60, 700 ) . pick( q{}, q{}, ' OFFSET 300' );
}

# The table's name is a placeholder.
sub query {
    my $range = chance(0.3) ? 'shop ' . pick(qw(= < >=)) . q{ } . literal('shop') . ' AND ' : q{};
    return "SELECT shop, serial FROM \@table WHERE $range" . condition(2) if chance(0.3);
    return "SELECT shop, serial FROM \@table WHERE $range" . pick( 'true', condition(0) ) . q{ } . first_rows()
      if chance(0.25);

    my @groups  = chance(0.5) ? () : map { pick( @stored, qw(shop serial) ) } 0 .. rand 1.5;
    my @outputs = ( ( map { canonical( $_, $_ ) } @groups ), map { aggregate() } 0 .. rand 4 );
    return join q{ }, 'SELECT', join( ', ', @outputs ), 'FROM @table',
      "WHERE $range" . ( chance(0.5) ? condition(1) : 'true' ),
      ( @groups     ? 'GROUP BY ' . join( ', ', @groups ) : () ),
      ( chance(0.1) ? 'HAVING count(small) > 20'          : () );
}

# Every comparison of a column with each of its values, which puts a constant on each edge of a block's bounds.
sub sweep {
    my ($column) = @_;
    my ( $type, @values ) = @{ $columns{$column} };
    my @counts;
    for my $operator (qw(= <> < <= > >=)) {
        push @counts, map { "count(*) FILTER (WHERE $column $operator '$_'::$type)" } @values;
    }
    return 'SELECT ' . join( ', ', @counts ) . ' FROM @table';
}

# Stretches of rows are constant, NULL, narrow or mixed, so that block bounds decide some blocks and not others.
sub generator {
    my ($column) = @_;
    my ( $type, @values ) = @{ $columns{$column} };
    my $array = join ', ', map { "'$_'" } @values;
    my $salt  = int rand 1e6;
    return "(ARRAY[$array]::$type\[])[draw($salt, i, " . @values . ')]';
}

my $node = start_node( 'main', conf => "widecol.maintenance = off\ntimezone = 'America/New_York'\njit = off" );

# Without ICU, these two sort as "C" does.
my $has_icu = $node->safe_psql( 'postgres', q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'} );
my ( $phrase, $caseless ) =
  $has_icu
  ? ( 'FROM "und-x-icu"', q{(provider = icu, locale = 'und-u-ks-level2', deterministic = false)} )
  : ('FROM "C"') x 2;

my $definitions = join ', ', map { "$_ $columns{$_}[0]" } @stored;
my $in_families = join ', ', map { "$_ $columns{$_}[0] OPTIONS (family '" . pick(qw(a b c)) . q{')} } @stored;
$node->safe_psql( 'postgres', <<~"SQL" );
    CREATE TYPE mood AS ENUM ('sad', 'fine', 'happy');
    CREATE COLLATION phrase $phrase;
    CREATE COLLATION caseless $caseless;
    CREATE DOMAIN phrase AS text COLLATE phrase;
    CREATE DOMAIN caseless AS text COLLATE caseless;
    CREATE DOMAIN amount AS integer;
    CREATE TABLE plain (shop text, serial integer, $definitions, tags jsonb);
    CREATE FOREIGN TABLE wide (shop text, serial integer, $in_families, tags jsonb OPTIONS (family 't', qualifier '*'))
        SERVER widecol OPTIONS (rowkey 'shop, serial DESC', splits 's2', blocksize '2kB', "b.versions" '3');
    CREATE FOREIGN TABLE salted (shop text, serial integer, $definitions, tags jsonb OPTIONS (family 't', qualifier '*'))
        SERVER widecol OPTIONS (rowkey 'shop, serial', salt_buckets '3', salt_columns 'shop');

    CREATE FUNCTION roll(salt bigint, n bigint) RETURNS bigint RETURN hashint8extended(n, salt) & 2147483647;
    CREATE FUNCTION draw(salt bigint, i bigint, choices bigint) RETURNS integer
        RETURN CASE roll(salt, i / 150) % 6
            WHEN 0 THEN NULL
            WHEN 1 THEN 1 + roll(salt + 1, i / 150) % choices
            WHEN 2 THEN roll(salt + 1, i / 150) % choices + roll(salt + 2, i) % 3
            WHEN 3 THEN 2 + roll(salt + 2, i) % (choices - 1) * 3 / 4
            ELSE roll(salt + 2, i) % (choices + 1) END;

    CREATE FUNCTION answer(query text, rel text) RETURNS text LANGUAGE plpgsql AS \$\$
    DECLARE
        result text;
    BEGIN
        EXECUTE format('SELECT concat(count(*), '' rows '', string_agg(q::text, '' '' ORDER BY q::text)) FROM (%s) q',
            replace(query, '\@table', rel)) INTO result;
        RETURN result;
    EXCEPTION WHEN data_exception THEN
        RETURN SQLERRM;
    END \$\$;
    CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS \$\$
    BEGIN
        RETURN QUERY EXECUTE 'EXPLAIN ' || replace(query, '\@table', 'wide');
    END \$\$;
    SQL

sub change {
    my ($statement) = @_;
    $node->safe_psql( 'postgres', join q{;}, map { $statement =~ s/\@table/$_/gr } qw(plain wide salted) );
}

sub insert {
    my ($where) = @_;
    my $values  = join ', ', map { generator($_) } @stored;
    change( <<~"SQL" );
        INSERT INTO \@table SELECT 's' || i / 500, i, $values, jsonb_build_object('a', @{[ generator('word') ]})
        FROM generate_series(0, 2399) i WHERE $where
        SQL
}

sub update_and_delete {
    my ($share) = @_;
    for my $column ( map { pick(@stored) } 1 .. 6 ) {
        my $value = generator($column) =~ s/, i, /, serial, /r;
        change( "UPDATE \@table SET $column = $value WHERE roll(" . int( rand 1e6 ) . ", serial) % $share = 0" );
    }
    change( 'DELETE FROM @table WHERE roll(' . int( rand 1e6 ) . ", serial) % $share = 0" );
}

sub flush { $node->safe_psql( 'postgres', q{SELECT widecol.flush('wide'), widecol.flush('salted')} ) }

sub compare {
    my ( $state, $settings, @fixed ) = @_;
    my $list = join ', ', map { "(\$q\$$_\$q\$)" } @fixed, map { query() } 1 .. $queries;
    my ( $pushed, @differences ) = split /\n/, $node->safe_psql( 'postgres', <<~"SQL" );
        CREATE TEMP TABLE queries (query) AS VALUES $list;
        CREATE TEMP TABLE answers AS SELECT query, answer(query, 'plain') AS expected FROM queries;
        SELECT count(*) FROM answers
        WHERE expected ~ '^[1-9]' AND EXISTS (SELECT FROM plan_of(query) l WHERE l ~ 'Storage Filter|Aggregates|Sort Cutoff');
        $settings;
        SELECT format('%s on %s: %s, not %s', query, rel, left(got, 500), left(expected, 500))
        FROM answers, unnest('{wide, salted}'::text[]) rel, answer(query, rel) got WHERE got <> expected LIMIT 5;
        SQL
    is( join( "\n", @differences ), q{}, "$state, seed $seed" );
    cmp_ok( $pushed, '>', $queries * 0.6, "$state: most queries run in the store and return rows" );
}

insert('i % 7 <> 0');
compare( 'fresh rows', q{} );
flush();
compare( 'one run of files', q{}, map { sweep($_) } @stored );
insert('i % 49 = 0');
update_and_delete(150);
compare( 'fresh writes over files', q{SET work_mem = '64kB'} );
flush();
insert('i % 49 = 7');
update_and_delete(40);
flush();
compare( 'overlapping files', q{} );
$node->safe_psql( 'postgres', q{SELECT widecol.compact('wide', major => true), widecol.compact('salted')} );
compare( 'compacted', q{} );

done_testing();
