// A source's bytes, as an editor saved them, to text.
#pragma once

#include "kirc/compile.h"

namespace kirc {

constexpr size_t max_source_bytes = size_t{64} << 20;

Status check_source_size(const Source& source);

// As read_file, but it refuses what is too large for a source without reading all of it.
KIRC_API Result<std::string> read_source_file(const std::string& path);

// Whether a file of this name is PTX or a cubin to link, rather than a source to compile.
KIRC_API bool is_linked_file(std::string_view name);

// Converts UTF-16 with a byte-order mark, and leaves all else as it is.
Result<std::string> from_utf16(const Source& source);

// Also drops UTF-8's byte-order mark, and ends each line in LF. Bytes that are not UTF-8 stay: they may be in
// a comment.
Result<std::string> decode_text(const Source& source);

// For JSON and XML: each byte that is not UTF-8 becomes U+FFFD.
std::string as_utf8(std::string_view text);

}  // namespace kirc
