/*
 * codec_opaque.c
 *		Types that only their own functions understand, and references to objects.
 *
 * Those functions look at the session's settings, so they run under fixed ones.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fdw/codec_internal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* The first byte says which, since a type can gain send and receive functions. */
#define OPAQUE_BINARY 1
#define OPAQUE_TEXT 2

/* One call of a type's function. */
typedef struct TypeCall
{
	CodecPrivate *state;
	Datum datum;
	Bytes stored;
	bool sound;
} TypeCall;

typedef struct ReferenceType
{
	Oid type;
	int cache; /* finds the object by its OID */
	PGFunction output;
	PGFunction input;
} ReferenceType;

static const ReferenceType reference_types[] = {
	{REGCLASSOID, RELOID, regclassout, regclassin},
	{REGCOLLATIONOID, COLLOID, regcollationout, regcollationin},
	{REGCONFIGOID, TSCONFIGOID, regconfigout, regconfigin},
	{REGDICTIONARYOID, TSDICTOID, regdictionaryout, regdictionaryin},
	{REGNAMESPACEOID, NAMESPACEOID, regnamespaceout, regnamespacein},
	{REGOPEROID, OPEROID, regoperatorout, regoperatorin},
	{REGOPERATOROID, OPEROID, regoperatorout, regoperatorin},
	{REGPROCOID, PROCOID, regprocedureout, regprocedurein},
	{REGPROCEDUREOID, PROCOID, regprocedureout, regprocedurein},
	{REGROLEOID, AUTHOID, regroleout, regrolein},
	{REGTYPEOID, TYPEOID, regtypeout, regtypein},
};

static bool
is_rejection(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_INTERNAL_ERROR ||
		   category == ERRCODE_INVALID_SCHEMA_NAME || sqlstate == ERRCODE_PROTOCOL_VIOLATION ||
		   (category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION && sqlstate != ERRCODE_INSUFFICIENT_PRIVILEGE);
}

bool
attempt(void (*function)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;
	uint32 cancel_holdoffs = QueryCancelHoldoffCount;
	volatile bool succeeded = true;

	PG_TRY();
	{
		function(arg);
	}
	PG_CATCH();
	{
		if (!is_rejection(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
		QueryCancelHoldoffCount = cancel_holdoffs;
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

/* Returns the level for AtEOXact_GUC(). */
static int
fix_text_settings(void)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"datestyle", "ISO, MDY"},
		{"intervalstyle", "postgres"},
		{"extra_float_digits", "3"},
		{"bytea_output", "hex"},
		{"quote_all_identifiers", "off"},
	};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

/* Send and receive functions convert text to and from the client's encoding. */
static void
without_conversion(void (*function)(void *arg), void *arg)
{
	int encoding = pg_get_client_encoding();

	if (encoding == GetDatabaseEncoding())
	{
		function(arg);
		return;
	}
	SetClientEncoding(GetDatabaseEncoding());
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		SetClientEncoding(encoding);
	}
	PG_END_TRY();
}

static CodecPrivate *
type_functions(const Codec *codec)
{
	CodecPrivate *state = codec->private_state;
	HeapTuple tuple;
	Form_pg_type type;

	if (state->has_functions)
		return state;
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(codec->type));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", codec->type);
	type = (Form_pg_type) GETSTRUCT(tuple);
	if (type->typcategory == TYPCATEGORY_INTERNAL && codec->type != CHAROID)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot store a value of type %s", format_type_be(codec->type)),
						errdetail("PostgreSQL has no way to read such a value back."), errhint("Store it as text.")));

	/* The vector types' binary form names their element type, and has no empty value. */
	state->binary = OidIsValid(type->typsend) && OidIsValid(type->typreceive) && !IsTrueArrayType(type);
	state->ioparam = getTypeIOParam(tuple);
	fmgr_info_cxt(type->typoutput, &state->output, state->context);
	fmgr_info_cxt(type->typinput, &state->input, state->context);
	if (state->binary)
	{
		fmgr_info_cxt(type->typsend, &state->send, state->context);
		fmgr_info_cxt(type->typreceive, &state->receive, state->context);
	}
	ReleaseSysCache(tuple);
	state->has_functions = true;
	return state;
}

static void
call_send(void *arg)
{
	TypeCall *call = arg;

	call->stored = varlena_bytes(PointerGetDatum(SendFunctionCall(&call->state->send, call->datum)));
}

static void
call_receive(void *arg)
{
	TypeCall *call = arg;
	int length = (int) call->stored.len;
	StringInfoData in = {.data = (char *) call->stored.data, .len = length, .maxlen = length + 1};

	call->datum = ReceiveFunctionCall(&call->state->receive, &in, call->state->ioparam, -1);
	call->sound = in.cursor == in.len;
}

static void
call_receive_unconverted(void *arg)
{
	without_conversion(call_receive, arg);
}

static void
call_input(void *arg)
{
	TypeCall *call = arg;

	call->datum = InputFunctionCall(&call->state->input, (char *) call->stored.data, call->state->ioparam, -1);
}

void
opaque_put(StringInfo out, const Codec *codec, Datum datum)
{
	TypeCall call = {.state = type_functions(codec), .datum = datum};
	int level;

	put_varint(out, call.state->binary ? OPAQUE_BINARY : OPAQUE_TEXT);
	if (call.state->binary)
	{
		without_conversion(call_send, &call);
		put_raw(out, call.stored);
		return;
	}
	level = fix_text_settings();
	appendStringInfoString(out, OutputFunctionCall(&call.state->output, datum));
	AtEOXact_GUC(true, level);
}

bool
opaque_get(ByteReader *in, const Codec *codec, Datum *datum)
{
	uint64 form = get_varint(in);
	TypeCall call = {.state = type_functions(codec), .stored = terminated_copy(get_raw(in, reader_left(in)))};
	bool sound = false;

	if (form == OPAQUE_BINARY && call.state->binary)
		sound = attempt(call_receive_unconverted, &call) && call.sound;
	else if (form == OPAQUE_TEXT && text_is_valid(call.stored))
	{
		int level = fix_text_settings();

		sound = attempt(call_input, &call);
		AtEOXact_GUC(true, level);
	}
	*datum = call.datum;
	return sound;
}

static const ReferenceType *
reference_type(Oid type)
{
	for (size_t i = 0; i < lengthof(reference_types); i++)
	{
		if (reference_types[i].type == type)
			return &reference_types[i];
	}
	return NULL;
}

bool
type_is_reference(Oid type)
{
	return reference_type(type) != NULL;
}

/* Tells this database from the one that a dump is restored into. */
static uint32
database_identity(void)
{
	return (uint32) hash_bytes_uint32_extended(MyDatabaseId, GetSystemIdentifier());
}

/*
 * The name is what survives a dump.  The OID is only used in the database that
 * wrote it, where it follows a rename as it does in an ordinary table.
 */
void
reference_put(StringInfo out, Oid type, Oid object)
{
	int level = fix_text_settings();
	const char *name = DatumGetCString(DirectFunctionCall1(reference_type(type)->output, ObjectIdGetDatum(object)));

	AtEOXact_GUC(true, level);
	put_bytes(out, bytes_of(name, strlen(name)));
	put_varint(out, database_identity());
	put_varint(out, object);
}

typedef struct NameLookup
{
	const ReferenceType *type;
	const char *name;
	Oid object;
} NameLookup;

static void
look_up_name(void *arg)
{
	NameLookup *lookup = arg;

	lookup->object = DatumGetObjectId(DirectFunctionCall1(lookup->type->input, CStringGetDatum(lookup->name)));
}

bool
reference_get(ByteReader *in, Oid type, Oid *object)
{
	Bytes name = terminated_copy(get_bytes(in));
	bool written_here = get_varint(in) == database_identity();
	NameLookup lookup = {reference_type(type), name.data, (Oid) get_varint(in)};
	bool exists;

	if (in->failed || !text_is_valid(name))
		return false;
	exists = SearchSysCacheExists1(lookup.type->cache, ObjectIdGetDatum(lookup.object));
	if (OidIsValid(lookup.object) && !(written_here && exists))
	{
		int level = fix_text_settings();

		/* An object that is gone shows as its number, unless that is now another's. */
		if (!attempt(look_up_name, &lookup) && exists)
			lookup.object = InvalidOid;
		AtEOXact_GUC(true, level);
	}
	*object = lookup.object;
	return true;
}
