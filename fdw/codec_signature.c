/*
 * codec_signature.c
 *		Names for the stored forms of types, and which can be read as which.
 *
 * A signature is a name, a typmod in parentheses if there is one, and the
 * signatures of the parts in angle brackets: "record<int4,array<text(14)>>".
 * The parts of an enum are hashes of its labels, in rising order.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "fdw/codec_internal.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

/* Deeper than any type that is in use. */
#define MAX_SIGNATURE_DEPTH 1000

typedef struct Signature
{
	const char *name;
	int32 typmod;
	List *parts;
} Signature;

static void append_signature(StringInfo out, Oid type, int32 typmod);

/* The same on every platform. */
static uint32
name_hash(const char *name)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, name, strlen(name));
	FIN_CRC32C(crc);
	return crc;
}

static void
append_type_name(StringInfo out, Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type == VARCHAROID ? TEXTOID : type));
	const char *name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	name = NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname);
	if (name[strspn(name, NAME_CHARACTERS)] == '\0')
		appendStringInfoString(out, name);
	else
		appendStringInfo(out, "type_%08x", name_hash(name));
	ReleaseSysCache(tuple);
}

static void
append_labels(StringInfo out, Oid type)
{
	CatCList *members = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	List *hashes = NIL;
	ListCell *cell;

	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_enum member = (Form_pg_enum) GETSTRUCT(&members->members[i]->tuple);

		hashes = lappend_oid(hashes, name_hash(NameStr(member->enumlabel)));
	}
	ReleaseSysCacheList(members);
	list_sort(hashes, list_oid_cmp);
	foreach(cell, hashes)
		appendStringInfo(out, "%s%08x", foreach_current_index(cell) ? "," : "", lfirst_oid(cell));
}

static void
append_fields(StringInfo out, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	int start = out->len;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(desc, i);

		if (field->attisdropped)
			continue;
		if (out->len > start)
			appendStringInfoChar(out, ',');
		append_signature(out, field->atttypid, field->atttypmod);
	}
}

static void
append_signature(StringInfo out, Oid type, int32 typmod)
{
	Oid base = getBaseTypeAndTypmod(type, &typmod);
	TypeForm form = type_form(base);

	check_stack_depth();
	switch (form)
	{
		case FORM_ENUM:
			appendStringInfoString(out, "enum<");
			append_labels(out, base);
			break;
		case FORM_COMPOSITE:
			appendStringInfoString(out, "record<");
			append_fields(out, base);
			break;
		case FORM_ARRAY:
			appendStringInfoString(out, "array<");
			append_signature(out, type_inner(base, form), typmod);
			break;
		case FORM_RANGE:
		case FORM_MULTIRANGE:
			appendStringInfoString(out, form == FORM_RANGE ? "range<" : "multirange<");
			append_signature(out, type_inner(base, form), -1);
			break;
		default:
			append_type_name(out, base);
			if (typmod >= 0)
				appendStringInfo(out, "(%d)", typmod);
			return;
	}
	appendStringInfoChar(out, '>');
}

char *
codec_signature(Oid type, int32 typmod)
{
	StringInfoData out;

	initStringInfo(&out);
	append_signature(&out, type, typmod);
	return out.data;
}

/* NULL if it is malformed. */
static Signature *
parse_signature(const char **at, int depth)
{
	Signature *signature = palloc0(sizeof(Signature));
	size_t length = strspn(*at, NAME_CHARACTERS);

	if (length == 0 || depth > MAX_SIGNATURE_DEPTH)
		return NULL;
	signature->name = pnstrdup(*at, length);
	signature->typmod = -1;
	*at += length;
	if (**at == '(')
	{
		char *end;

		signature->typmod = (int32) strtol(*at + 1, &end, 10);
		*at = end + 1;
		return *end == ')' ? signature : NULL;
	}
	if (**at != '<')
		return signature;
	for ((*at)++; **at != '>'; *at += **at == ',')
	{
		Signature *part = parse_signature(at, depth + 1);

		if (part == NULL)
			return NULL;
		signature->parts = lappend(signature->parts, part);
	}
	(*at)++;
	return signature;
}

/* The place of a name in a list that ends with NULL, or -1. */
static int
position_in(const char *name, const char *const *names)
{
	for (int i = 0; names[i] != NULL; i++)
	{
		if (strcmp(name, names[i]) == 0)
			return i;
	}
	return -1;
}

/* Whether every value under the first typmod is unchanged under the second. */
static bool
typmod_holds(const char *name, int32 stored, int32 wanted)
{
	static const char *const limits[] = {"text", "varbit", "time", "timetz", "timestamp", "timestamptz", NULL};

	if (wanted < 0 || wanted == stored)
		return true;
	if (stored < 0 || wanted < stored)
		return false;

	/* A numeric's precision is above the 16 bits of its scale. */
	if (strcmp(name, "numeric") == 0)
		return (uint16) stored == (uint16) wanted;
	return position_in(name, limits) >= 0;
}

static bool
labels_remain(List *stored, List *wanted)
{
	int found = 0;
	ListCell *cell;

	foreach(cell, wanted)
	{
		if (found < list_length(stored) &&
			strcmp(((Signature *) list_nth(stored, found))->name, ((Signature *) lfirst(cell))->name) == 0)
			found++;
	}
	return found == list_length(stored);
}

static bool
can_read(const Signature *stored, const Signature *wanted)
{
	static const char *const integers[] = {"int2", "int4", "int8", NULL};
	int width = position_in(stored->name, integers);
	ListCell *old_part;
	ListCell *new_part;

	if (width >= 0)
		return position_in(wanted->name, integers) >= width;
	if (strcmp(stored->name, wanted->name) != 0 || list_length(stored->parts) > list_length(wanted->parts))
		return false;
	if (strcmp(stored->name, "enum") == 0)
		return labels_remain(stored->parts, wanted->parts);
	forboth(old_part, stored->parts, new_part, wanted->parts)
	{
		if (!can_read(lfirst(old_part), lfirst(new_part)))
			return false;
	}
	return typmod_holds(stored->name, stored->typmod, wanted->typmod);
}

bool
codec_can_read(const char *signature, Oid type, int32 typmod)
{
	const char *current = codec_signature(type, typmod);
	const Signature *stored;
	const Signature *wanted;

	if (strcmp(signature, current) == 0)
		return true;
	stored = parse_signature(&signature, 0);
	wanted = parse_signature(&current, 0);
	return stored != NULL && wanted != NULL && *signature == '\0' && can_read(stored, wanted);
}
