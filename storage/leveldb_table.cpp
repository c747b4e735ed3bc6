/*
 * leveldb_table.cpp
 *		The only C++: adapts the LevelDB classes that its C header leaves out.
 *
 * It includes nothing of PostgreSQL, so it cannot raise an error, and every
 * entry point that allocates catches what that may throw.
 */
#include "storage/leveldb_table.h"

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

using leveldb::Slice;
using leveldb::Status;

namespace
{

Slice
slice_of(LdbSlice s)
{
	return {s.data, s.len};
}

Slice
slice_of(const uint32_t &hash)
{
	return {reinterpret_cast<const char *>(&hash), sizeof(hash)};
}

/* Holds the bytes until C takes them, so that writing needs no callback. */
struct BufferFile final : leveldb::WritableFile
{
	std::string bytes;

	Status Append(const Slice &data) override
	{
		bytes.append(data.data(), data.size());
		return Status::OK();
	}
	Status Close() override
	{
		return Status::OK();
	}
	Status Flush() override
	{
		return Status::OK();
	}
	Status Sync() override
	{
		return Status::OK();
	}
};

struct SourceFile final : leveldb::RandomAccessFile
{
	LdbSource source = nullptr;
	void *arg = nullptr;

	Status Read(uint64_t offset, size_t len, Slice *result, char *scratch) const override
	{
		const char *data = source(arg, offset, len, scratch);

		if (data == nullptr)
			return Status::IOError("unreadable");
		*result = Slice(data, len);
		return Status::OK();
	}
};

leveldb::Options
builder_options(bool compress)
{
	leveldb::Options options;

	options.block_size = 1; /* every entry ends a block */
	options.compression = compress ? leveldb::kSnappyCompression : leveldb::kNoCompression;
	return options;
}

const leveldb::FilterPolicy &
bloom_policy()
{
	static const leveldb::FilterPolicy *const policy = leveldb::NewBloomFilterPolicy(LDB_BLOOM_BITS_PER_KEY);

	return *policy;
}

} // namespace

struct LdbBuilder
{
	BufferFile file;
	leveldb::TableBuilder builder;
	bool closed = false;

	explicit LdbBuilder(bool compress) : builder(builder_options(compress), &file)
	{
	}
};

struct LdbTable
{
	SourceFile file;
	std::unique_ptr<leveldb::Table> table;
};

struct LdbIterator
{
	std::unique_ptr<leveldb::Iterator> entries;
};

LdbBuilder *
ldb_builder_create(bool compress)
try
{
	return new LdbBuilder(compress);
}
catch (...)
{
	return nullptr;
}

bool
ldb_builder_add(LdbBuilder *builder, LdbSlice key, LdbSlice value)
try
{
	builder->builder.Add(slice_of(key), slice_of(value));
	return builder->builder.status().ok();
}
catch (...)
{
	return false;
}

bool
ldb_builder_finish(LdbBuilder *builder)
try
{
	builder->closed = true;
	return builder->builder.Finish().ok();
}
catch (...)
{
	return false;
}

LdbSlice
ldb_builder_output(const LdbBuilder *builder)
{
	return {builder->file.bytes.data(), builder->file.bytes.size()};
}

void
ldb_builder_consume(LdbBuilder *builder, size_t len)
{
	builder->file.bytes.erase(0, len);
}

void
ldb_builder_free(LdbBuilder *builder)
{
	if (builder != nullptr && !builder->closed)
		builder->builder.Abandon();
	delete builder;
}

LdbResult
ldb_table_open(uint64_t size, LdbSource source, void *arg, LdbTable **table)
try
{
	std::unique_ptr<LdbTable> opened(new LdbTable);
	leveldb::Table *raw = nullptr;

	opened->file.source = source;
	opened->file.arg = arg;
	if (!leveldb::Table::Open(leveldb::Options(), &opened->file, size, &raw).ok())
		return LDB_FAILED;
	opened->table.reset(raw);
	*table = opened.release();
	return LDB_OK;
}
catch (...)
{
	return LDB_NO_MEMORY;
}

void
ldb_table_free(LdbTable *table)
{
	delete table;
}

LdbResult
ldb_table_get(LdbTable *table, LdbIterator **iterator, LdbSlice key, bool follows, LdbSource source, void *arg,
			  LdbSlice *value)
try
{
	std::unique_ptr<LdbIterator> held(*iterator);

	*iterator = nullptr;
	table->file.source = source;
	table->file.arg = arg;
	if (held && follows)
		held->entries->Next();
	else
	{
		/* A used iterator may still point at bytes that the source has replaced. */
		held.reset(new LdbIterator);
		held->entries.reset(table->table->NewIterator(leveldb::ReadOptions()));
		held->entries->Seek(slice_of(key));
	}
	if (!held->entries->Valid() || held->entries->key() != slice_of(key))
		return LDB_FAILED;

	Slice found = held->entries->value();

	*value = {found.data(), found.size()};
	*iterator = held.release();
	return LDB_OK;
}
catch (...)
{
	return LDB_NO_MEMORY;
}

void
ldb_iterator_free(LdbIterator *iterator)
{
	delete iterator;
}

size_t
ldb_bloom_create(const uint32_t *hashes, int nkeys, char *filter)
try
{
	std::vector<Slice> slices(nkeys);
	std::string bits;

	for (int i = 0; i < nkeys; i++)
		slices[i] = slice_of(hashes[i]);
	bloom_policy().CreateFilter(slices.data(), nkeys, &bits);
	if (bits.size() > ldb_bloom_room(nkeys))
		return 0;
	return bits.copy(filter, bits.size());
}
catch (...)
{
	return 0;
}

bool
ldb_bloom_may_hold(LdbSlice filter, uint32_t hash)
try
{
	return bloom_policy().KeyMayMatch(slice_of(hash), slice_of(filter));
}
catch (...)
{
	return true;
}
