// Running passes by their names in pass_table.cpp.
#pragma once

#include <span>

#include "compiler/tunings/choices.h"
#include "compiler/unit.h"

namespace kirc {

// One line of a list of passes.
struct PassStep {
  PassStep(const char* pass, bool wanted = true) : name(pass), is_wanted(wanted) {}
  PassStep(std::string_view pass) : name(pass) {}

  std::string_view name;
  bool is_wanted = true;
};

using PassList = std::vector<PassStep>;

// Where the unit's IR is kept after some passes.
struct PassDumps {
  std::vector<std::string_view> after;
  std::string text;
};

// `module` is the unit's own, or a copy of it. A loop that asks for too much unrolling is an error.
Status run_passes(const Unit& unit, llvm::Module& module, const PassList& passes,
                  const TuningChoices& tuning = {});

// The passes that `list` names, with commas between. With `allows_all`, the word "all" stands for every pass.
Result<std::vector<std::string_view>> parse_pass_names(std::string_view list, bool allows_all);

}  // namespace kirc
