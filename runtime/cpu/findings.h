// What went wrong in a launch, grouped by source line.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <map>
#include <mutex>

#include "compiler/backends/host/program.h"

namespace kirc::cpu {

enum class Fault : uint8_t {
  OutOfBounds,
  Misaligned,
  ReadOnly,
  Race,
  Uninitialised,
  DivergentBarrier,
  WarpMask,
  Deadlock,
  Overflow,
  Restrict,
  Assertion,
  Other,
};

struct Report {
  std::string message;
  host::SiteId note_site = 0;
  std::string note;
};

class Findings {
 public:
  struct Key {
    Fault fault;
    host::SiteId site;
    std::string_view array;  // the name, which outlives the launch
  };

  explicit Findings(const host::Program& program) : program_(program) {}

  // A group shows the case of the lowest `rank`, whatever order the workers came in. `describe` is called
  // only for a case that is the lowest so far.
  void add(const Key& key, uint64_t rank, llvm::function_ref<Report()> describe);
  Status status() const;

 private:
  struct Group {
    uint64_t count = 0;
    uint64_t rank = 0;
    host::SiteId site = 0;
    Report report;
  };

  const host::Program& program_;
  std::mutex mutex_;
  // By file, line, fault and array.
  std::map<std::tuple<std::string_view, int, Fault, std::string_view>, Group> groups_;
};

}  // namespace kirc::cpu
