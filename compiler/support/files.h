// The part of files.cpp that is not in the library's interface.
#pragma once

#include <system_error>

#include "kirc/result.h"

namespace kirc {

// As read_file, up to `most` bytes. A device or a pipe may never end.
Result<std::string> read_at_most(const std::string& path, size_t most);

std::error_code write_all(int descriptor, std::string_view content);

// The error that write_file would give, as far as that can be told without writing.
KIRC_API Status check_writable(const std::string& path);

}  // namespace kirc
