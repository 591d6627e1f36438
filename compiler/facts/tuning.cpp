#include "compiler/facts/tuning.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/support/text.h"

namespace kirc {

std::vector<Tuning> tunings_for(const Facts& /*facts*/) { return {Tuning{}, Tuning{"unroll=16"}}; }

Result<TuningChoices> parse_tuning(std::string_view name) {
  struct Knob {
    std::string_view name;
    int TuningChoices::* field;
    int most;
  };
  constexpr auto knobs = std::to_array<Knob>({{"unroll", &TuningChoices::unroll, 32},
                                              {"whole", &TuningChoices::whole_loop, 16384},
                                              {"flags", &TuningChoices::flags, 16384}});
  TuningChoices choices;
  for (const llvm::StringRef setting : llvm::split(name, ',')) {
    if (setting.empty()) continue;
    const auto [key, text] = setting.split('=');
    int value = 0;
    if (const size_t way = llvm::StringRef("xyzs").find(key); key.size() == 1 && !text.getAsInteger(10, value)) {
      choices.merging = {value, static_cast<int>(way % 3), way < 3};
      continue;
    }
    const auto* knob = std::ranges::find(knobs, std::string_view(key), &Knob::name);
    if (knob == knobs.end() || text.getAsInteger(10, value) || value < 1 || value > knob->most)
      return Error(ErrorKind::Option, "there is no tuning " + quote(setting));
    choices.*knob->field = value;
  }
  return choices;
}

}  // namespace kirc
