#include "compiler/support/llvm_guard.h"

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <xmmintrin.h>

#include <mutex>
#include <stdexcept>

namespace kirc {

void install_llvm_error_handlers() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { throw std::runtime_error(reason); });
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    // ThreadSanitizer cannot see LLVM's own guard on this, and would report two first compiles as a race.
    llvm::vfs::getRealFileSystem();
  });
}

StandardFloats::StandardFloats() {
  // Saving the whole environment is too slow for every launch from C.
  constexpr unsigned raised_flags = 0x3F;
  constexpr unsigned standard_sse_mode = 0x1F80;
  if ((_mm_getcsr() & ~raised_flags) == standard_sse_mode && std::fegetround() == FE_TONEAREST) return;
  std::fegetenv(&hosts_.emplace());
  std::fesetenv(FE_DFL_ENV);
}

StandardFloats::~StandardFloats() {
  if (hosts_) std::fesetenv(&*hosts_);
}

std::mutex& llvm_registry_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace kirc
