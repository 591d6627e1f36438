// LLVM and libNVVM trust their input, and crash on some that is damaged or merely odd. So a compile starts in
// this process, and starts again in a child once it meets input that is not known to be safe.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "compiler/support/try.h"
#include "kirc/result.h"

namespace kirc {

// Succeeds only in the child. The caller passes the failure up to contain(), which reports `blame` if the
// child then dies.
Status require_child_process(Error blame);

// Runs `work` on a large stack. If that had to be in a child, gives what `pack` made there afterwards.
Result<std::optional<std::string>> run_contained(llvm::function_ref<Status()> work,
                                                 llvm::function_ref<std::string()> pack);

// `work` may be called twice, and its result is all that is kept of it.
template <class T>
Result<T> contain(llvm::function_ref<Result<T>()> work, std::string (*encode)(const T&),
                  bool (*decode)(std::string_view, T&)) {
  T value;
  const auto keep = [&]() -> Status {
    value = KIRC_TRY(work());
    return {};
  };
  const std::optional<std::string> packed = KIRC_TRY(run_contained(keep, [&] { return encode(value); }));
  if (packed && !decode(*packed, value))
    return Error(ErrorKind::Internal, "internal error: the compile's result cannot be read");
  return value;
}

}  // namespace kirc
