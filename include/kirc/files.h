// Whole files in and out. The path `-` is standard input or output.
#pragma once

#include <string>
#include <string_view>

#include "kirc/result.h"

namespace kirc {

KIRC_API Result<std::string> read_file(const std::string& path);

// Replaces the file in one step: after a failure it is as it was.
KIRC_API Status write_file(const std::string& path, std::string_view content);

}  // namespace kirc
