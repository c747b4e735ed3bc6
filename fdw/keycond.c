/*
 * keycond.c
 *		Turns conditions on key parts, with their values, into sets of keys.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "fdw/keycond.h"
#include "fdw/keywindow.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

List *
keycond_append(List *program, const KeyCond *cond)
{
	program = lappend_int(program, cond->op);
	program = lappend_int(program, cond->part);
	program = lappend_int(program, cond->value);
	program = lappend_int(program, cond->any);
	return lappend_int(program, (int) cond->type);
}

KeyCond
keycond_read(const List *program, int *at)
{
	KeyCond cond;

	cond.op = list_nth_int(program, (*at)++);
	cond.part = list_nth_int(program, (*at)++);
	cond.value = list_nth_int(program, (*at)++);
	cond.any = list_nth_int(program, (*at)++);
	cond.type = list_nth_int(program, (*at)++);
	return cond;
}

bool
keycond_converts(Oid key_type, Oid value_type, bool *exact)
{
	*exact = true;
	return (key_type == TEXTOID && value_type == NAMEOID) || keywindow_supports(key_type, value_type, exact);
}

/* No server encoding has an ASCII byte inside a longer character, so bytes will do. */
LikeAnchor
keycond_like_anchor(Datum pattern, bool from_end)
{
	text *source = DatumGetTextPP(pattern);
	const char *at = VARDATA_ANY(source);
	const char *end = at + VARSIZE_ANY_EXHDR(source);
	LikeAnchor anchor = {.whole = true, .exact = true};

	initStringInfo(&anchor.literal);
	for (; at < end; at++)
	{
		bool wildcard = *at == '%' || *at == '_';

		if (*at == '\\' && ++at == end)
		{
			/* The operator reports this error, if a row gets that far. */
			anchor.whole = anchor.exact = false;
			anchor.literal.len = from_end ? 0 : anchor.literal.len;
			break;
		}
		if (wildcard)
		{
			anchor.whole = false;
			anchor.exact &= *at == '%' && !(from_end && anchor.literal.len > 0);
			anchor.literal.len = from_end ? 0 : anchor.literal.len;
		}
		else if (from_end || anchor.whole)
			appendStringInfoChar(&anchor.literal, *at);
		else
			anchor.exact = false;
	}
	return anchor;
}

/* Small, since a list may have a million values. */
static StringInfoData
part_buffer(const Value *value)
{
	int room = 16 + (value != NULL && value->data != NULL ? (int) Min(value->n, 1024) : 0);

	return (StringInfoData){palloc(room), 0, room, 0};
}

static KeyRange
range_under(const StringInfoData *prefix, bool single)
{
	Bytes start = bytes_of(prefix->data, prefix->len);
	StringInfoData stop = {(char *) bytes_copy(start).data, prefix->len, prefix->len + 1, 0};

	rowkey_successor(&stop);
	return (KeyRange){start, bytes_of(stop.data, stop.len), single};
}

static KeyRange
range_of_value(const Column *part, const Value *value)
{
	StringInfoData encoded = part_buffer(value);

	rowkey_append_part(&encoded, part, value);
	return range_under(&encoded, true);
}

static KeyRange
range_not_null(const Column *part)
{
	StringInfoData encoded;

	if (!part->nullable)
		return (KeyRange){0};
	encoded = part_buffer(NULL);
	rowkey_append_not_null(&encoded, part);
	return range_under(&encoded, false);
}

/* Each of these returns false where no value matches. */
static bool
range_of_comparison(const Column *part, KeyOp op, Value value, KeyRange *range)
{
	KeyRange point = range_of_value(part, &value);
	bool inclusive = op == KEY_LE || op == KEY_GE;

	if (op == KEY_EQ)
	{
		*range = point;
		return true;
	}
	*range = range_not_null(part);
	if ((op == KEY_GE || op == KEY_GT) == part->descending)
		range->stop = inclusive ? point.stop : point.start;
	else if (inclusive || point.stop.len > 0)
		range->start = inclusive ? point.start : point.stop;
	else
		return false;
	return stops_after(range->stop, range->start);
}

static bool
range_of_window(const Column *part, KeyWindow window, KeyRange *range)
{
	Value first = value_of_int(part->descending ? window.high : window.low);
	Value last = value_of_int(part->descending ? window.low : window.high);

	if (window.low > window.high)
		return false;
	*range = range_of_value(part, &first);
	if (window.low < window.high)
		*range = (KeyRange){range->start, range_of_value(part, &last).stop, false};
	return true;
}

/* For a reversed part, "literal" is the end of the value. */
static KeyRange
range_of_literal(const Column *part, const KeyCodec *codec, Bytes literal, bool whole)
{
	Value value = keycodec_encode(codec, PointerGetDatum(cstring_to_text_with_len(literal.data, (int) literal.len)));
	KeyRange itself = range_of_value(part, &value);
	StringInfoData encoded;
	KeyRange range;

	if (whole)
		return itself;
	encoded = part_buffer(&value);
	rowkey_append_prefix(&encoded, part, bytes_of(value.data, value.n));
	range = range_under(&encoded, false);

	/* The literal is the lowest such value, and may be where a region starts. */
	range.start = part->descending ? range.start : itself.start;
	return range;
}

static KeyRange
range_of_pattern(const Column *part, const KeyCodec *codec, KeyOp op, Datum datum)
{
	text *pattern = DatumGetTextPP(datum);
	Bytes literal = bytes_of(VARDATA_ANY(pattern), VARSIZE_ANY_EXHDR(pattern));
	bool whole = false;

	if (op == KEY_LIKE)
	{
		LikeAnchor anchor = keycond_like_anchor(PointerGetDatum(pattern), codec->reversed);

		literal = bytes_of(anchor.literal.data, anchor.literal.len);
		whole = anchor.whole;
	}
	else if (op == KEY_REGEX)
	{
		char *prefix = regexp_fixed_prefix(pattern, false, C_COLLATION_OID, &whole);

		literal = prefix != NULL ? bytes_of(prefix, strlen(prefix)) : bytes_of("", 0);
	}
	return range_of_literal(part, codec, literal, whole);
}

static bool
range_of_cond(const WideTable *table, const KeyCond *cond, Datum datum, KeyRange *range)
{
	const Column *part = &table->schema->columns[cond->part];
	const KeyCodec *codec = &table->keys[cond->part].codec;

	if (cond->op > KEY_GT)
	{
		*range = range_of_pattern(part, codec, cond->op, datum);
		return true;
	}
	if (cond->type == NAMEOID)
		datum = CStringGetTextDatum(NameStr(*DatumGetName(datum)));
	else if (OidIsValid(cond->type))
		return range_of_window(part, keywindow_of(codec->codec.type, cond->op, cond->type, datum), range);
	return range_of_comparison(part, cond->op, keycodec_encode(codec, datum), range);
}

static const KeySet *
set_of_array(const WideTable *table, const KeyCond *cond, Datum datum)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Size room = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	KeyInterval *items = palloc_extended(sizeof(KeyInterval) * room, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	int count = 0;
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		count += !isnull && range_of_cond(table, cond, element, &items[count].range);
	}
	return keyset_of_part(cond->part, items, count);
}

static const KeySet *
set_of_cond(const WideTable *table, const KeyCond *cond, const NullableDatum *values)
{
	const Column *part = &table->schema->columns[cond->part];
	KeyInterval *item = palloc0(sizeof(KeyInterval));
	bool found = true;

	if (cond->op == KEY_NOT_NULL)
		item->range = range_not_null(part);
	else if (cond->op == KEY_IS_NULL && part->nullable)
		item->range = range_of_value(part, NULL);
	else if (cond->op == KEY_IS_NULL || values[cond->value].isnull)
		found = false;
	else if (cond->any)
		return set_of_array(table, cond, values[cond->value].value);
	else
		found = range_of_cond(table, cond, values[cond->value].value, &item->range);
	return keyset_of_part(cond->part, item, found);
}

static const KeySet *
run_from(const WideTable *table, const List *program, int *at, const NullableDatum *values)
{
	KeyOp op = list_nth_int(program, *at);
	const KeySet **sets;
	int count;

	if (op != KEY_AND && op != KEY_OR)
	{
		KeyCond cond = keycond_read(program, at);

		return set_of_cond(table, &cond, values);
	}
	check_stack_depth();
	count = list_nth_int(program, *at + 1);
	*at += 2;
	sets = (const KeySet **) palloc(sizeof(KeySet *) * count);
	for (int i = 0; i < count; i++)
		sets[i] = run_from(table, program, at, values);
	return op == KEY_AND ? keyset_intersect(sets, count) : keyset_unite(sets, count);
}

const KeySet *
keycond_run(const WideTable *table, const List *program, const NullableDatum *values)
{
	int at = 0;

	return program == NIL ? NULL : run_from(table, program, &at, values);
}
