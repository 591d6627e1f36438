// What stands behind the C interface's types, and how a C function turns failures into values.
#pragma once

#include <deque>

#include "compiler/support/llvm_guard.h"
#include "kirc/device.h"
#include "kirc/kirc.h"

namespace kirc::c {

// Each is a C struct followed by what its pointers point to, so none can be copied.
struct OwnedDiagnostic : kirc_diagnostic {
  explicit OwnedDiagnostic(Diagnostic from);
  OwnedDiagnostic(const OwnedDiagnostic&) = delete;
  Diagnostic original;
  std::string rendered;
};

struct OwnedParameter : kirc_parameter {
  explicit OwnedParameter(const Member& from, bool restricted = false);
  OwnedParameter(const OwnedParameter&) = delete;
  std::string name_text;
  std::string type_text;
  std::vector<std::unique_ptr<OwnedParameter>> members;
};

struct OwnedSignature : kirc_signature {
  explicit OwnedSignature(const KernelInfo& from);
  OwnedSignature(const OwnedSignature&) = delete;
  std::string name_text;
  std::deque<OwnedParameter> parameters;
};

struct Description {
  Description(std::span<const KernelInfo> kernels, std::span<const Diagnostic> messages)
      : signatures(kernels.begin(), kernels.end()), diagnostics(messages.begin(), messages.end()) {}
  std::deque<OwnedSignature> signatures;
  std::deque<OwnedDiagnostic> diagnostics;
};

template <class Item>
const Item* item_at(const std::deque<Item>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

kirc_error* to_error(const Error& error) noexcept;
Result<std::vector<Source>> to_sources(const kirc_source* sources, size_t count);
const CompileOptions& to_options(const kirc_options* options);

// Runs `work`, which returns a Status, unless one of the pointers that it needs is null.
template <class Work>
kirc_error* attempt(const char* function, std::initializer_list<const void*> needed, Work work) noexcept {
  const Status status = guard_llvm([&]() -> Status {
    for (const void* pointer : needed) {
      if (pointer == nullptr) return Error(ErrorKind::Input, cat(function, " was given a null pointer"));
    }
    return work();
  });
  return status ? nullptr : to_error(status.error());
}

// The same for work that returns the Result that a new object is made of.
template <class Object, class Work>
kirc_error* make(const char* function, Object** object, std::initializer_list<const void*> needed,
                 Work work) {
  if (object == nullptr) return attempt(function, {nullptr}, [] { return Status(); });
  *object = nullptr;
  return attempt(function, needed, [&]() -> Status {
    auto result = work();
    if (!result) return result.error();
    *object = new Object{*std::move(result)};
    return {};
  });
}

}  // namespace kirc::c

// NOLINTBEGIN(readability-identifier-naming): C's names
struct kirc_options {
  kirc::CompileOptions options;
};

struct kirc_compiled {
  kirc::Compiled compiled;
  kirc::c::Description description{compiled.kernels, compiled.diagnostics};
};
// NOLINTEND(readability-identifier-naming)
