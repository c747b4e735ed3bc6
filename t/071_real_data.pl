# Files that others wrote, from Debian's ieee-data and unicode-data, read the same from a widecol table as from an
# ordinary one: fresh, flushed and compacted.

use strict;
use warnings;

use Test::More;
use WidecolTest qw(start_node same_rows);

my $node = start_node('real_data');

# Each query names its table as %s, and runs on NAME and on NAME_plain.
sub compare_at_each_stage {
    my ( $table, @queries ) = @_;
    for my $stage ( 'SELECT 1', "SELECT widecol.flush('$table')", "SELECT widecol.compact('$table', major => true)" ) {
        $node->safe_psql( 'postgres', $stage );
        same_rows( $node, s/%s/$table/gr, s/%s/${table}_plain/gr, "$table, after $stage: $_" ) for @queries;
    }
    return;
}

# A few prefixes were assigned twice, so the organization is part of the key.
$node->safe_psql( 'postgres', <<'SQL' );
CREATE TABLE oui_plain (registry text, assignment text COLLATE "C", organization text COLLATE "C", address text);
CREATE FOREIGN TABLE oui (registry text, assignment text, organization text, address text OPTIONS (family 'postal'))
    SERVER widecol OPTIONS (rowkey 'assignment, organization', splits '4, 8, C');
\copy oui_plain FROM '/usr/share/ieee-data/oui.csv' (FORMAT csv, HEADER)
\copy oui FROM '/usr/share/ieee-data/oui.csv' (FORMAT csv, HEADER)
SQL
compare_at_each_stage(
    'oui',
    'TABLE %s',
    q{SELECT organization FROM %s WHERE assignment LIKE '00A0%'},
    q{SELECT assignment FROM %s WHERE assignment BETWEEN '3F' AND '81' ORDER BY assignment DESC LIMIT 50},
    'SELECT organization, count(*), count(address) FROM %s GROUP BY organization HAVING count(*) > 20',
);

my $character_columns = <<'SQL';
code text COLLATE "C", name text, category text, combining smallint, bidi text, decomposition text,
decimal_digit smallint, digit smallint, number text, mirrored boolean, old_name text, comment text,
upper text, lower text, title text
SQL
$node->safe_psql( 'postgres', <<"SQL" );
CREATE TABLE characters_plain ($character_columns);
CREATE FOREIGN TABLE characters ($character_columns) SERVER widecol OPTIONS (rowkey 'code DESC');
\\copy characters_plain FROM '/usr/share/unicode/UnicodeData.txt' (FORMAT csv, DELIMITER ';')
\\copy characters FROM '/usr/share/unicode/UnicodeData.txt' (FORMAT csv, DELIMITER ';')
SQL
compare_at_each_stage(
    'characters',
    'TABLE %s',
    q{SELECT name FROM %s WHERE code IN ('0041', '1F600', '20AC', 'none')},
    q{SELECT code, lower FROM %s WHERE code > '0400' AND code <= '04FF' AND category = 'Lu'},
    'SELECT category, count(*), sum(combining), max(digit), count(*) FILTER (WHERE mirrored) FROM %s GROUP BY category',
);

# Each file holds other properties of the same code points, so each INSERT adds cells to rows that exist.
$node->safe_psql( 'postgres', <<'SQL' );
CREATE TABLE cells (code text COLLATE "C", property text, value text);
CREATE FOREIGN TABLE unihan (code text, properties jsonb OPTIONS (family 'p', qualifier '*'))
    SERVER widecol OPTIONS (rowkey 'code');
CREATE FOREIGN TABLE unihan_cells (code text, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'unihan');
SQL
my ( $names, $codes ) = $ENV{WIDECOL_LONG_TESTS} ? ( q{*}, 'U+' ) : ( '{Readings,Variants,NumericValues}', 'U+6' );
for my $file ( glob "/usr/share/unicode/Unihan_$names.txt.bz2" ) {
    $node->safe_psql( 'postgres', <<~"SQL" );
        CREATE TEMPORARY TABLE file (LIKE cells);
        \\copy file FROM PROGRAM 'bzcat $file | grep ^$codes'
        INSERT INTO cells TABLE file;
        INSERT INTO unihan SELECT code, jsonb_object_agg(property, value) FROM file GROUP BY code;
        SQL
}
$node->safe_psql( 'postgres',
    'CREATE TABLE unihan_plain AS SELECT code, jsonb_object_agg(property, value) AS properties FROM cells GROUP BY code'
);
compare_at_each_stage(
    'unihan',
    'SELECT code, md5(properties::text) FROM %s',
    q{SELECT properties ->> 'kDefinition' FROM %s WHERE code = 'U+6C34'},
    q{SELECT count(properties ->> 'kMandarin'), count(*) FROM %s},
);
same_rows( $node, q{SELECT code, qualifier, value::jsonb #>> '{}' FROM unihan_cells},
    'TABLE cells', 'one cell a property' );

done_testing();
