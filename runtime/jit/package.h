// What a package holds. docs/library.md gives its format.
#pragma once

#include <map>

#include "kirc/package.h"

namespace kirc::jit {

struct Package {
  std::vector<Source> sources;
  CompileOptions options;               // with no target, and no toolkit path that this machine lacks
  std::map<std::string, Compiled> ptx;  // by target
};

Result<Package> read_package(std::string_view bytes);

}  // namespace kirc::jit
