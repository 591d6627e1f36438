// The registers and memory that ptxas gives each function, from its verbose log.
#pragma once

#include <map>

#include "compiler/toolkit/locate.h"

namespace kirc {

struct FunctionUsage {
  int64_t registers = 0;  // of a kernel
  int64_t shared = 0;     // likewise; this and the rest are in bytes
  int64_t stack = 0;
  int64_t spill_stores = 0;
  int64_t spill_loads = 0;
};

class ResourceUsage {
 public:
  static ResourceUsage parse(std::string_view log);

  // ptxas may compile a function anew for each kernel that calls it. Null when the log does not have it.
  const FunctionUsage* find(std::string_view function, std::string_view kernel) const;

 private:
  std::map<std::pair<std::string, std::string>, FunctionUsage> functions_;  // by function, then kernel
};

// The error is of the kind Environment when this ptxas is too old or too new for the PTX, and Input when it
// finds fault with it.
Result<ResourceUsage> ask_ptxas(const Located& ptxas, const Source& ptx, std::string_view arch,
                                const std::vector<std::string>& flags);

}  // namespace kirc
