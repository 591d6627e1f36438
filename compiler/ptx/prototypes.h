// Whether modules that are to be linked agree about their functions.
#pragma once

#include <optional>
#include <span>

#include "kirc/compile.h"

namespace kirc::ptx {

// The first function whose parameters or results differ in number or size between two of the modules.
Result<std::optional<std::string>> first_prototype_mismatch(std::span<const Source> modules);

}  // namespace kirc::ptx
