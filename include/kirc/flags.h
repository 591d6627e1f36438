// The compile options as words. The command line and the directives of tests read this one table.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kirc/compile.h"

namespace kirc {

template <class Options>
struct Flag {
  std::string_view name;
  std::string_view value;  // the form of its value; empty when it takes none
  std::string_view help;
  Status (*apply)(Options& options, const std::string& value);
};

// All but the toolkit's paths, which belong to a machine.
KIRC_API std::span<const Flag<CompileOptions>> compile_flags();

// Applies flags such as `--arch sm_90 -DN=4`, split as a shell would.
KIRC_API Status apply_compile_flags(CompileOptions& options, std::string_view text);

// The two sides of `NAME=VALUE`. `option` names it in the error.
KIRC_API Result<std::pair<std::string, std::string>> parse_assignment(const std::string& text,
                                                                      std::string_view option);

}  // namespace kirc
