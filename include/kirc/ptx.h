// What a kernel costs, read from its PTX and the assembler, and how two versions of it differ.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "kirc/compile.h"

namespace kirc {

// By name, such as "registers" or "loads.global.128". A count of zero is left out, and so is a total.
using Figures = std::map<std::string, int64_t, std::less<>>;

// The figure, or the total of those under it: "loads.global" adds up all widths.
KIRC_API int64_t figure(const Figures& figures, std::string_view name);

// An error that suggests a name, unless this is one.
KIRC_API Status check_figure_name(std::string_view name);

// The version of each tool that had a part in the figures, by the tool's name.
using Toolchain = std::map<std::string, std::string, std::less<>>;

// A kernel with the functions that it calls, or an exported function that no kernel calls.
struct KernelStats {
  std::string name;    // without mangling
  std::string symbol;  // as the PTX has it
  bool is_kernel = true;
  std::string code;  // a hash of the normal form; empty when the code holds source lines, as an assert does
  Figures figures;
  int64_t block = 0;  // the threads in a block that the occupancy is for
};

struct Stats {
  std::string file;
  std::string ptx;
  std::string target;  // what it was assembled for, or else what the PTX names
  Toolchain toolchain;
  std::vector<KernelStats> kernels;
  std::string why_missing;              // why the assembler gave no figures; empty when it did
  bool is_rejected = false;             // the assembler found fault with the PTX
  std::vector<Diagnostic> diagnostics;  // the compile's warnings and remarks
};

struct StatsOptions {
  CompileOptions compile;
  int64_t block = 0;         // threads; 0 takes the kernel's own bound, or else the size that does best
  int64_t shared_bytes = 0;  // dynamic shared memory for each block
};

// Takes one PTX source, or the sources of one compile.
KIRC_API Result<Stats> measure(std::span<const Source> sources, const StatsOptions& options = {});

KIRC_API std::string to_table(const Stats& stats);
KIRC_API std::string to_json(const Stats& stats);

// The code of each kernel without comments and debug information, and with registers, labels, variables and
// functions numbered in the order of their use.
KIRC_API Result<std::string> normal_form(const Source& ptx);

struct Difference {
  bool is_same = true;
  std::string text;  // the changes in the figures, then those in the normal form
};

KIRC_API Result<Difference> diff(const Stats& before, const Stats& after, bool colour = false);

}  // namespace kirc
