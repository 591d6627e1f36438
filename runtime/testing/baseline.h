// Recorded figures. Every release must read what an earlier one wrote; docs/testing.md gives the format.
#pragma once

#include "runtime/testing/findings.h"

namespace kirc::regression {

// The figures for one set of options.
struct Snapshot {
  std::string key;
  std::string target;
  Toolchain toolchain;
  std::vector<KernelStats> kernels;
};

// The baseline of one test file, while its cases are compared with it or recorded in it.
class BaselineFile {
 public:
  BaselineFile(std::string path, const TestOptions& options, std::string how_to_record);

  void check(const std::string& key, const Stats& stats, Findings& findings);

  // Keeps what was recorded for options that could not be measured this time.
  void keep(const std::string& key);

  bool exists() const { return exists_; }

  // Writes the file, if it is being updated and has changed.
  Status finish() const;

 private:
  const Snapshot* find(const std::string& key) const;
  void put(Snapshot snapshot);
  void record(const std::string& key, const Stats& stats, Findings& findings);
  void compare(const Snapshot& old, const Stats& stats, Findings& findings) const;

  std::string path_;
  const TestOptions& options_;
  std::string how_to_record_;
  bool exists_ = false;
  Status status_;  // of reading it
  std::vector<Snapshot> old_;
  std::vector<Snapshot> new_;
};

std::string to_text(std::span<const Snapshot> snapshots);

// The error is of the kind Environment when a later release wrote it.
Result<std::vector<Snapshot>> parse_baseline(const Source& source);

}  // namespace kirc::regression
