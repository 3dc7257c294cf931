#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/files/files.h"

// What a file's name says about it. A name is its path from the folder of a data set.

namespace burnish {

using FileNames = std::vector<std::string>;

/// The last of its suffixes that names a format of rows, in lower case: ".csv" for "a.CSV.gz". Empty without one.
std::string format_extension(const Path& file);

/// Whether it may hold rows. So may an archive, which must stop the job rather than be passed over.
bool is_data_file(const Path& name);

/// Whether it describes a data set, or is a backup or a checksum of one of its files.
bool is_metadata(const Path& name);

/// Whether it is called a sample, as in "train_sample.jsonl".
bool is_sample(const Path& name);

/// The files of the most common format, in their order. All kinds of JSON are one format, and so are CSV and TSV.
FileNames of_main_format(FileNames names);

/// Throws InputError, naming `place`, when files such as "train-00001-of-00004.parquet" lack some of their number.
void check_shards(const FileNames& names, const std::string& place);

/// Whether a name fits a pattern, where `**` stands for any number of folders. A hidden file or folder, or a folder
/// such as "__MACOSX", fits only a part that starts as it does.
bool fits_pattern(const Path& name, const Path& pattern);

bool has_wildcards(std::string_view pattern);

/// The first few, in quotes.
std::string listed(const FileNames& names);

}  // namespace burnish
