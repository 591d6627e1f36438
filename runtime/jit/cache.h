// The cache as a map from a description of some work to its result.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "kirc/cache.h"

namespace kirc::jit {

class CacheSlot {
 public:
  // `work` holds all that the result depends on. This build of kirc is added to it.
  explicit CacheSlot(std::string_view work);

  // Offers `accept` the result in memory, then the one on disk. False when it takes neither.
  bool find(llvm::function_ref<bool(std::string_view)> accept) const;
  void store(const std::string& result) const;

 private:
  std::string name_;  // empty when the cache is off
};

// Changes whenever the file, or the one that it links to, is replaced or written.
std::string file_identity(const std::string& path);

// The same for the libdevice that a compile with these options would link.
std::string libdevice_identity(const CompileOptions& options);

}  // namespace kirc::jit
