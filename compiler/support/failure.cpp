#include "compiler/support/failure.h"

#include "compiler/support/text.h"

namespace kirc {

std::string describe_failure(FailureKind kind, std::string_view text, int64_t value, int64_t limit) {
  if (kind == FailureKind::Index || kind == FailureKind::UnsignedIndex) {
    const std::string index = kind == FailureKind::Index ? cat(value) : cat(static_cast<uint64_t>(value));
    return cat("index ", index, " is out of bounds for ", text, ", whose extent is ", limit);
  }
  if (kind == FailureKind::Reshape)
    return cat("the new shape is out of bounds: it has ", value, " elements, and ", text, " has ", limit);
  if (kind == FailureKind::Exception) return cat("exception number ", value, " was raised");
  return cat("assertion failed: ", text);
}

std::string describe_thread(const Dim3& thread, const Dim3& block) {
  return cat("thread ", to_text(thread), " of block ", to_text(block));
}

}  // namespace kirc
