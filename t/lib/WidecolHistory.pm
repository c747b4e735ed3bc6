package WidecolHistory;

# A random history of writes, savepoints, rollbacks and reads, as SQL, with the answers that the model gives.

use strict;
use warnings;

use List::Util qw(max);
use Storable   qw(dclone);
use WidecolModel;

my $KEYS = 60;

# The columns and their families. "m" is a map and "n" a counter.
my %FAMILY = ( x => 'a', y => 'a', z => 'b', m => 'm', n => 'n' );

# SQL in which TABLE stands for the table's name.
sub table_definition {
    my ($options) = @_;
    return <<~"SQL";
        CREATE FOREIGN TABLE TABLE_rows (
            k integer, at timestamptz, x text OPTIONS (family 'a'), y text OPTIONS (family 'a'),
            z text OPTIONS (family 'b'), m jsonb OPTIONS (family 'm', qualifier '*'),
            n bigint OPTIONS (family 'n', counter 'true')
        ) SERVER widecol OPTIONS (rowkey 'k', timestamp_column 'at' $options);
        CREATE FOREIGN TABLE TABLE_cells (k integer, family text, qualifier text, ts timestamptz, value text)
            SERVER widecol OPTIONS (cells_of 'TABLE_rows');
        SQL
}

sub pick {
    my (@choices) = @_;
    return $choices[ rand @choices ];
}

sub any_key  { return int rand( pick( 4, $KEYS, $KEYS ) ) }
sub any_hour { return pick( -1 - int rand 12, -1 - int rand 4, 1 + int rand 3 ) }

# Some values are long, so that statements and transactions outgrow the HLog.
sub any_text {
    my ($self) = @_;
    return 'v' . $self->{values}++ . ( $self->{long} ? q{.} x 3000 : q{} );
}

sub emit {
    my ( $self, $sql, @answer ) = @_;
    push @{ $self->{steps} }, { sql => $sql, answer => \@answer, in_transaction => scalar @{ $self->{saved} } };
    return;
}

sub put_row {
    my ($self) = @_;
    my ( $model, $key, $hour ) = ( $self->{model}, any_key(), any_hour() );
    my %text  = map { $_ => $self->any_text } grep { rand() < 0.5 } qw(x y z);
    my %map   = map { $_ => int rand 100 } grep    { rand() < 0.2 } qw(p q r);
    my $delta = rand() < 0.3 ? int( rand 20 ) - 5 : undef;
    $model->put( $key, "$FAMILY{$_}:$_", $hour, $text{$_} ) for keys %text;
    $model->put( $key, "m:$_",           $hour, $map{$_} )  for keys %map;
    $model->add( $key, 'n:n', $hour, $delta )            if defined $delta;
    $model->put( $key, $WidecolModel::MARKER, $hour, 0 ) if !%text && !%map && !defined $delta;
    return join q{, }, $key, "hour($hour)", ( map { $text{$_} ? "'$text{$_}'" : 'NULL' } qw(x y z) ),
      q['{] . join( q{,}, map { qq{"$_":$map{$_}} } sort keys %map ) . q[}'], $delta // 'NULL';
}

sub insert {
    my ($self) = @_;
    local $self->{long} = rand() < 0.2;
    return $self->emit( 'INSERT INTO TABLE_rows VALUES ' . join q{, },
        map { '(' . $self->put_row . ')' } 1 .. pick( 1, 1, 2, 5, 12, 40 ) );
}

sub any_range {
    my ($self) = @_;
    my $low    = any_key();
    my $high   = $low + pick( 0, 0, 2, 10 );
    return ( "k BETWEEN $low AND $high", grep { $_ >= $low && $_ <= $high } $self->{model}->live_keys );
}

sub update {
    my ($self) = @_;
    my ( $where, @keys )   = $self->any_range;
    my ( $model, $column ) = ( $self->{model}, pick(qw(x y z n)) );
    my ( $hour, $cell )    = ( any_hour(), "$FAMILY{$column}:$column" );
    my $value = rand() < 0.3 ? undef : $column eq 'n' ? int rand 100 : $self->any_text;
    for my $key (@keys) {
        if ( defined $value ) {
            $model->overwrite( $key, $cell, $hour, $value );
            next;
        }
        $model->delete_cell( $key, $cell, $hour ) if $model->newest( $key, $cell );
        $model->put( $key, $WidecolModel::MARKER, $hour, 0 );
    }
    return $self->emit( "UPDATE TABLE_rows SET at = hour($hour), $column = "
          . ( defined $value ? "'$value'" : 'NULL' )
          . " WHERE $where" );
}

sub delete_rows {
    my ($self) = @_;
    my ( $where, @keys ) = $self->any_range;
    $self->{model}->delete_row($_) for @keys;
    return $self->emit("DELETE FROM TABLE_rows WHERE $where");
}

sub delete_version {
    my ($self) = @_;
    my ( $key, $cell ) = ( any_key(), pick(qw(a:x b:z m:p n:n)) );
    my $version = pick( $self->{model}->versions( $key, $cell ) ) or return;
    $self->{model}->delete_version( $key, $cell, $version->{ts} );
    return $self->emit(
        "DELETE FROM TABLE_cells WHERE k = $key AND family || ':' || qualifier = '$cell' AND ts = hour($version->{ts})"
    );
}

# The plain options are those of family "a", since they also rule the puts of a key alone.
sub change_rules {
    my ($self) = @_;
    my ( @options, %changed );
    for my $family (qw(a b m n)) {
        my $versions = pick( 1, 1, 2, 3 );
        my %rules    = (
            versions           => $versions,
            min_versions       => pick( 0,     0,     0, int rand( $versions + 1 ) ),
            ttl                => pick( undef, undef, 2, 6, 9 ),
            keep_deleted_cells => rand() < 0.25 ? 1 : 0,
        );
        next if $self->{has_rules} && rand() < 0.5;
        $changed{$family}          = {%rules};
        $rules{ttl}                = defined $rules{ttl}        ? $rules{ttl} * 3600 + 1800 : 'forever';
        $rules{keep_deleted_cells} = $rules{keep_deleted_cells} ? 'true'                    : 'false';
        push @options, map {
            ( $self->{has_rules} ? 'SET' : 'ADD' ) . ( $family eq 'a' ? " $_" : qq{ "$family.$_"} ) . " '$rules{$_}'"
        } sort keys %rules;
    }
    $self->{model}->change_rules(%changed);
    $self->{has_rules} = 1;
    return @options && $self->emit( 'ALTER FOREIGN TABLE TABLE_rows OPTIONS (' . join( q{, }, @options ) . ')' );
}

sub transaction_step {
    my ($self) = @_;
    my $saved = $self->{saved};
    if ( !@{$saved} || rand() < 0.3 ) {
        push @{$saved}, dclone( $self->{model} );
        return $self->emit( @{$saved} > 1 ? 'SAVEPOINT s' : 'BEGIN' );
    }
    return $self->end_level( rand() < 0.35 );
}

sub end_level {
    my ( $self, $undo ) = @_;
    my $before = pop @{ $self->{saved} };
    $self->{model} = $before if $undo;
    return $self->emit( $undo ? 'ROLLBACK TO s; RELEASE s' : 'RELEASE s' ) if @{ $self->{saved} };
    return $self->emit( $undo ? 'ROLLBACK' : 'COMMIT' );
}

sub shown { return ( shift // q{} ) =~ s/[.]+//r }

sub row_text {
    my ( $self, $key, $as_of ) = @_;
    my %newest = map  { $_ => scalar $self->{model}->newest( $key, $_, $as_of ) } $self->{model}->cells($key);
    my @live   = grep { $newest{$_} } sort keys %newest;
    return join q{|}, $key, max( map { $newest{$_}{ts} } @live ),
      ( map { shown( $newest{$_} && $newest{$_}{value} ) } qw(a:x a:y b:z n:n) ),
      '{' . join( q{, }, map { /^m:(.*)/ ? qq{"$1": $newest{$_}{value}} : () } @live ) . '}';
}

sub read_rows {
    my ($self) = @_;
    my $as_of  = rand() < 0.25 ? -1 - int rand 8 : undef;
    my $low    = any_key();
    my $high   = $low + pick( 0, 7, $KEYS );
    my $order  = pick(qw(ASC DESC));
    my @keys   = grep { $_ >= $low && $_ <= $high } $self->{model}->live_keys($as_of);
    my $sql    = "SELECT k, hours(at), rtrim(x, '.'), rtrim(y, '.'), rtrim(z, '.'), n, m FROM TABLE_rows "
      . ( $low == $high ? "WHERE k = $low" : "WHERE k BETWEEN $low AND $high ORDER BY k $order" );
    $sql = "SELECT FROM set_config('widecol.as_of', hour($as_of)::text, false); $sql; RESET widecol.as_of" if $as_of;
    return $self->emit( $sql, map { $self->row_text( $_, $as_of ) } $order eq 'ASC' ? @keys : reverse @keys );
}

# These name no family or one, so they rest on what the key table knows of the others.
sub read_counts {
    my ($self) = @_;
    my @keys = $self->{model}->live_keys;
    return $self->emit( 'SELECT count(*) FROM TABLE_rows; SELECT count(z) FROM TABLE_rows',
        scalar @keys, scalar grep { $self->{model}->newest( $_, 'b:z' ) } @keys );
}

sub read_cells {
    my ($self) = @_;
    my @answer;
    for my $key ( $self->{model}->live_keys ) {
        for my $cell ( grep { $_ ne $WidecolModel::MARKER } $self->{model}->cells($key) ) {
            push @answer, map { "$key|$cell|$_->{ts}|" . shown( $_->{value} ) } $self->{model}->versions( $key, $cell );
        }
    }
    return $self->emit(
        "SELECT k, family || ':' || qualifier, hours(ts), rtrim(value, '.') FROM TABLE_cells ORDER BY 1, 2, 3 DESC",
        @answer );
}

# Each step has its SQL, the lines that it must print, and whether a transaction is open after it.
sub random_history {
    my ( $class, $length ) = @_;
    my $self = bless { model => WidecolModel->new, steps => [], saved => [], values => 0 }, $class;
    my @menu = (
        ('insert') x 10,
        ('update') x 5,
        ('delete_rows') x 2,
        ('delete_version') x 2,
        ('transaction_step') x 3,
        ('read_rows') x 4,
        qw(read_counts read_cells)
    );
    $self->change_rules;
    for ( 1 .. $length ) {
        my $action = rand() < 0.02 ? 'change_rules' : pick(@menu);
        $self->$action;
    }
    $self->end_level(0) while @{ $self->{saved} };
    $self->read_cells;
    return @{ $self->{steps} };
}

1;
