# Unicode's Unihan database, from Debian's unicode-data, as the cells of a '*' family; and one very fat row.
# WIDECOL_LONG_TESTS=1 loads all of its files, and gives the fat row a million qualifiers.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node same_rows);

my $files      = $ENV{WIDECOL_LONG_TESTS} ? q{*}      : '[NV]*';
my $qualifiers = $ENV{WIDECOL_LONG_TESTS} ? 1_000_000 : 100_000;
my $node       = start_node('unihan');

sub query {
    my ($sql) = @_;
    return $node->safe_psql( 'postgres', $sql );
}

query(<<~"SQL");
    CREATE TABLE plain (code text, property text, value text);
    COPY plain FROM PROGRAM 'bzcat /usr/share/unicode/Unihan_$files.txt.bz2 | grep ^U' (FORMAT csv, DELIMITER E'\\t', QUOTE E'\\b');
    CREATE FOREIGN TABLE han (code text, properties jsonb OPTIONS (family 'p', qualifier '*'))
        SERVER widecol OPTIONS (rowkey 'code');
    CREATE FOREIGN TABLE cells (code text, family text, qualifier text, ts timestamptz, value text)
        SERVER widecol OPTIONS (cells_of 'han');
    INSERT INTO cells SELECT code, 'p', property, NULL, to_jsonb(value) FROM plain;
    SQL

for my $state (qw(loaded compacted)) {
    same_rows( $node, q{SELECT code, qualifier, value::jsonb #>> '{}' FROM cells}, 'TABLE plain', "$state: cells" );
    same_rows( $node, 'TABLE han', 'SELECT code, jsonb_object_agg(property, value) FROM plain GROUP BY code',
        "$state: rows" );
    same_rows(
        $node,
        q{SELECT code, properties ->> 'kSemanticVariant' FROM han WHERE properties ? 'kSemanticVariant'},
        q{SELECT code, value FROM plain WHERE property = 'kSemanticVariant'},
        "$state: one property"
    );
    query(<<~'SQL');
        UPDATE han SET properties = properties - 'kSimplifiedVariant' WHERE code LIKE 'U+5%';
        DELETE FROM plain WHERE property = 'kSimplifiedVariant' AND code LIKE 'U+5%';
        DELETE FROM han WHERE properties = '{}';
        SELECT widecol.compact('han', major => true);
        SQL
}

query(<<~"SQL");
    INSERT INTO cells SELECT 'fat', 'p', md5(i::text), NULL, i FROM generate_series(1, $qualifiers) i;
    SELECT widecol.flush('han');
    SQL
my ( $paged, $growth_kb ) = split /\n/, query(<<~'SQL');
    CREATE FUNCTION peak() RETURNS int RETURN substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::int;
    CREATE FUNCTION page_through(OUT total bigint) LANGUAGE plpgsql AS $$
    DECLARE
        last text := '';
        found_cells bigint;
    BEGIN
        total := 0;
        WHILE last IS NOT NULL LOOP
            SELECT max(qualifier), count(value) INTO last, found_cells FROM (
                SELECT * FROM cells WHERE code = 'fat' AND qualifier > last
                ORDER BY qualifier LIMIT 1000) page;
            total := total + found_cells;
        END LOOP;
    END $$;
    SET widecol.block_cache_size = '1MB';
    SELECT peak() AS before FROM cells LIMIT 1 \gset
    SELECT page_through();
    SELECT peak() - :before;
    SQL
is( $paged, $qualifiers, 'the pages of a fat row hold each cell once' );
cmp_ok( $growth_kb, '<', 64_000, 'and take bounded memory' );

done_testing();
