#include "compiler/support/llvm_guard.h"

#include <llvm/Support/ErrorHandling.h>

#include <mutex>
#include <stdexcept>

namespace kirc {

void install_llvm_error_handlers() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { throw std::runtime_error(reason); });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
  });
}

std::mutex& llvm_registry_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace kirc
