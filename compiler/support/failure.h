// A failed assertion or bounds check, as a kernel reports it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "kirc/types.h"

namespace kirc {

enum class FailureKind : uint8_t { None, Assertion, Index, UnsignedIndex, Reshape, Exception };

std::string describe_failure(FailureKind kind, std::string_view text, int64_t value, int64_t limit);

// "thread (1, 0, 0) of block (2, 0, 0)"
std::string describe_thread(const Dim3& thread, const Dim3& block);

// A module that can fail has these two globals. A host that stores the address of a FailureRecord in the
// first gets the first failure written there; with any other host a failure is a CUDA assertion. The second,
// an i32, is set by the first thread to fail, and the host clears it.
constexpr const char* failure_record_symbol = "__kirc_failure_record";
constexpr const char* failure_claim_symbol = "__kirc_failure_claimed";

struct FailureRecord {
  uint32_t kind;
  uint32_t line;
  uint32_t column;
  std::array<uint32_t, 3> thread;
  std::array<uint32_t, 3> block;
  int64_t value;
  int64_t limit;
  std::array<char, 4000> text;  // the file's name and the text, each ending in NUL
};

}  // namespace kirc
