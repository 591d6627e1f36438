// From source to figures, with the tools looked up once for many files.
#pragma once

#include "compiler/toolkit/locate.h"
#include "kirc/ptx.h"

namespace kirc::ptx {

struct Tools {
  std::optional<Located> ptxas;
  std::string ptxas_version;
  std::string why_no_ptxas;
  std::string libdevice_hash;  // it has no version of its own; empty without it
};

// Only a path that is given and wrong is an error.
Result<Tools> find_tools(const ToolkitPaths& paths);

// The PTX of the sources, and what made it. It has no figures yet.
Result<Stats> produce_ptx(std::span<const Source> sources, const CompileOptions& options, const Tools& tools);

Status add_figures(Stats& stats, const StatsOptions& options, const Tools& tools);

// Whether the figure was measured, so that its absence means zero.
bool is_known(const Stats& stats, const KernelStats& kernel, std::string_view figure);

// "a.kir: sm_90 (kirc 0.1.0, ptxas 13.0)"
std::string title_of(const Stats& stats);

}  // namespace kirc::ptx
