// The part of files.cpp that is not in the library's interface.
#pragma once

#include "kirc/result.h"

namespace kirc {

// As read_file, up to `most` bytes. A device or a pipe may never end.
Result<std::string> read_at_most(const std::string& path, size_t most);

}  // namespace kirc
