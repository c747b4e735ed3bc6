package WidecolModel;

# What versions, deletes, counters and TTL mean, with none of the engine's means: each write changes a list of versions
# at once. Times are whole hours from the start of the test, and a TTL of n is n hours and a half.

use strict;
use warnings;

use List::Util qw(any first max);

# The cell that a put of the key alone writes.
our $MARKER = 'key:';

# When a delete that names no time happens: after every hour that is read as of.
my $NOW = 0;

# The rules of each family: versions, min_versions, ttl (undef for none) and keep_deleted_cells.
sub new {
    my ( $class, %rules ) = @_;
    return bless { rules => \%rules, rows => {} }, $class;
}

sub rules_of {
    my ( $self, $cell ) = @_;
    return $self->{rules}{ $cell =~ s/:.*//r };
}

# Newest first, the deleted ones that are kept too.
sub stored {
    my ( $self, $key, $cell ) = @_;
    return $self->{rows}{$key}{$cell} //= [];
}

sub cells {
    my ( $self, $key ) = @_;
    my @cells = sort keys %{ $self->{rows}{$key} // {} };
    return @cells;
}

sub unexpired {
    my ( $self, $key, $cell ) = @_;
    my $rules = $self->rules_of($cell);
    my ( $all, $live ) = ( 0, 0 );
    return grep {
        my $rank = defined $_->{deleted} ? $all : $live++;
        $all++;
        !defined $rules->{ttl} || $_->{ts} >= -$rules->{ttl} || $rank < $rules->{min_versions};
    } @{ $self->stored( $key, $cell ) };
}

sub is_live { return !defined shift->{deleted} }

sub versions {
    my ( $self, $key, $cell, $as_of ) = @_;
    return
      grep { defined $as_of ? $_->{ts} <= $as_of && ( is_live($_) || $_->{deleted} > $as_of ) : is_live($_) }
      $self->unexpired( $key, $cell );
}

sub newest {
    my ( $self, @cell ) = @_;
    return ( $self->versions(@cell) )[0];
}

sub has_row {
    my ( $self, $key, $as_of ) = @_;
    return any { $self->newest( $key, $_, $as_of ) } $self->cells($key);
}

sub live_keys {
    my ( $self, $as_of ) = @_;
    return grep { $self->has_row( $_, $as_of ) } sort { $a <=> $b } keys %{ $self->{rows} };
}

# The lowest timestamps go, but never that of the only live version.
sub trim {
    my ( $self, $key, $cell ) = @_;
    my $versions = $self->stored( $key, $cell );
    while ( @{$versions} > $self->rules_of($cell)->{versions} ) {
        my $spared = is_live( $versions->[-1] ) && 1 == grep { is_live($_) } @{$versions};
        splice @{$versions}, $spared ? -2 : -1, 1;
    }
    return;
}

sub put {
    my ( $self, $key, $cell, $ts, $value ) = @_;
    my $versions = $self->stored( $key, $cell );
    @{$versions} = sort { $b->{ts} <=> $a->{ts} } { ts => $ts, value => $value }, grep { $_->{ts} != $ts } @{$versions};
    return $self->trim( $key, $cell );
}

# What UPDATE does: it takes effect whatever the cell's timestamp.
sub overwrite {
    my ( $self, $key, $cell, $ts, $value ) = @_;
    my $newest = $self->newest( $key, $cell );
    return $self->put( $key, $cell, $newest ? max( $ts, $newest->{ts} ) : $ts, $value );
}

sub add {
    my ( $self, $key, $cell, $ts, $delta ) = @_;
    my $base = first { is_live($_) } @{ $self->stored( $key, $cell ) };
    my $sum  = $delta + ( $self->newest( $key, $cell ) ? $base->{value} : 0 );
    return $self->put( $key, $cell, $base ? max( $ts, $base->{ts} ) : $ts, $sum );
}

sub delete_cell {
    my ( $self, $key, $cell, $ts ) = @_;
    my $versions = $self->stored( $key, $cell );
    @{$versions} =
      $self->rules_of($cell)->{keep_deleted_cells} ? map { +{ deleted => $ts // $NOW, %{$_} } } @{$versions} : ();
    return;
}

sub delete_row {
    my ( $self, $key ) = @_;
    $self->delete_cell( $key, $_ ) for $self->cells($key);
    return;
}

sub delete_version {
    my ( $self, $key, $cell, $ts ) = @_;
    my @survivors = grep { $_->{ts} != $ts } $self->versions( $key, $cell );
    $self->delete_cell( $key, $cell );
    $self->put( $key, $cell, $_->{ts}, $_->{value} ) for reverse @survivors;
    return;
}

# A put of the key alone has the rules of family "a", but keeps as many versions, and deleted ones, as any family does.
sub change_rules {
    my ( $self, %changed ) = @_;
    $self->change_family( $_, $changed{$_} ) for keys %changed;
    my @families = @{ $self->{rules} }{ grep { $_ ne 'key' } keys %{ $self->{rules} } };
    my %most     = map {
        my $name = $_;
        $name => max map { $_->{$name} } @families
    } qw(versions keep_deleted_cells);
    return $self->change_family( 'key', { %{ $self->{rules}{a} }, %most } );
}

# What the old rules had killed stays dead.
sub change_family {
    my ( $self, $family, $rules ) = @_;
    my @cells;
    for my $key ( keys %{ $self->{rows} } ) {
        push @cells, map { [ $key, $_ ] } grep { /^$family:/ } $self->cells($key);
    }
    @{ $self->stored( @{$_} ) } = grep { is_live($_) || $rules->{keep_deleted_cells} } $self->unexpired( @{$_} )
      for @cells;
    $self->{rules}{$family} = $rules;
    $self->trim( @{$_} ) for @cells;
    return;
}

1;
