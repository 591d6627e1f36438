// What many tests need.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <stdexcept>

#include "compiler/support/text.h"
#include "compiler/toolkit/locate.h"
#include "compiler/toolkit/process.h"
#include "kirc/device.h"
#include "kirc/files.h"

namespace kirc::test {

using testing::HasSubstr;
using testing::Not;

// Fails the test on an error.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().text());
  return *std::move(result);
}

inline void must(const Status& status) {
  if (!status) throw std::runtime_error(status.error().text());
}

// Empty on success.
template <class Outcome>
std::string error_of(const Outcome& outcome) {
  return outcome ? "" : outcome.error().text();
}

inline Result<Compiled> compile_text(const std::string& text, const CompileOptions& options = {},
                                     Stage stage = Stage::Ptx) {
  const Source source{"test.kir", text};
  return compile({&source, 1}, options, stage);
}

inline Result<std::unique_ptr<Module>> load_text(Device& device, const std::string& text,
                                                 const CompileOptions& options = {}) {
  const Source source{"test.kir", text};
  return device.load({&source, 1}, options);
}

inline bool has(Component component) { return static_cast<bool>(locate(component, {}, 75)); }

// Null without one. It stays open, because opening takes long.
Device* gpu();

// Sorted.
std::vector<std::string> kir_files_under(const std::string& folder);

struct CommandResult {
  int status;
  std::string output;  // standard output, then standard error
};

// Runs `kirc` in this process.
CommandResult run_kirc(const std::vector<std::string>& arguments);

}  // namespace kirc::test

#define KIRC_NEEDS(condition, what) \
  if (const bool is_there = (condition); !is_there) GTEST_SKIP() << "needs " what
