// Ways to compile the same kernel for the same facts, of which only a clock can tell the best. table.cpp has
// a row for each.
#pragma once

#include <variant>

#include "compiler/tunings/choices.h"
#include "compiler/tunings/launch_plan.h"

namespace llvm {
class Function;
}

namespace kirc {

// Nothing went wrong: this variant is not for this kernel.
struct DoesNotSuit {
  std::string reason;
};

// The public interface gives either a value or an Error, so there a refusal is an Error with a mark.
Error to_error(DoesNotSuit refusal, ErrorKind kind = ErrorKind::Option);

// A kernel as the earlier steps of a tuning have left it. Its calls are inlined and its facts are applied.
struct TunedKernel {
  llvm::Function& code;
  LaunchPlan plan;
  std::optional<Dim3> block;  // the real one, if the facts fix it
};

// Unless it is a plan, the kernel's code may be spoilt.
using TuningOutcome = std::variant<LaunchPlan, DoesNotSuit, Error>;

struct TuningRow {
  // Early is before the optimiser has simplified the kernel. Late is after that, and before it narrows
  // integers and unrolls inner loops. Loops are then in LCSSA form, and the code is tidied afterwards.
  enum class Moment : uint8_t { Early, Late };

  std::string_view name;
  int most_count = 0;                 // unless it is 0, the name ends in a count from 2 to this
  std::array<int, 3> tried_counts{};  // by the second tier; those that are not 0
  // Whether the second tier tries it. Only the facts are known; the transformation may still refuse the code.
  bool (*applies)(const Facts& facts, int count) = nullptr;
  void (*choose)(TuningChoices& choices) = nullptr;
  TuningOutcome (*transform)(const TunedKernel& kernel, int count) = nullptr;
  Moment moment = Moment::Late;
};

// In the order in which the second tier tries them.
std::span<const TuningRow> tuning_rows();

struct TuningStep {
  const TuningRow* row;
  int count = 0;

  bool operator==(const TuningStep&) const = default;
};

// Each step works on what the last one left. No step at all is the first tier's way.
using Tuning = std::vector<TuningStep>;

// For people and for the cache: "x2", or "y4,unrolled".
std::string name_of(const Tuning& tuning);
Result<Tuning> parse_tuning(std::string_view names);

// What the second tier tries for `facts`, the likeliest first.
std::vector<Tuning> tunings_for(const Facts& facts);

TuningChoices choices_for(const Tuning& tuning, bool has_facts);

}  // namespace kirc
