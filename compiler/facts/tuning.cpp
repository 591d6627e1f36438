#include "compiler/facts/tuning.h"

#include <llvm/ADT/StringRef.h>

#include "compiler/support/text.h"

namespace kirc {
namespace {

constexpr int64_t warp_size = 32;
constexpr int most_merged = 8;

}  // namespace

std::vector<Tuning> tunings_for(const Facts& facts) {
  std::vector<Tuning> tunings{{"plain"}, {"unrolled"}, {"rolled"}};
  const std::optional<Dim3> exact = exact_block(facts);
  if (!exact) return tunings;
  const Dim3 block = *exact;
  const auto add = [&](std::string_view way, int axis, int count) {
    if (facts[axis].least % count != 0 || block.count() / count < warp_size) return;
    tunings.push_back(
        {cat(way, count), {axis == 0 ? count : 1, axis == 1 ? count : 1, axis == 2 ? count : 1}});
  };
  add("x", 0, 2);
  add("x", 0, 4);
  for (const int count : {2, 4, most_merged}) add("y", 1, count);
  if (block.y == 1) add("spread", 0, 2);
  if (block.y % 2 != 0) add("z", 2, 2);
  tunings.push_back({"roomy"});
  return tunings;
}

Result<TuningChoices> parse_tuning(std::string_view name, TuningChoices usual) {
  if (name.empty()) return usual;
  TuningChoices choices = usual;
  choices.whole_loop *= 2;
  if (name == "plain") return choices;
  if (name == "unrolled" || name == "roomy") {
    return TuningChoices{.whole_loop = 4096,
                         .inner_loop = 1024,
                         .copies = 16,
                         .batches_divisions = true,
                         .takes_more_registers = name == "roomy"};
  }
  if (name == "rolled") return TuningChoices{.whole_loop = 256, .copies = 1, .near_copies = 1};
  const llvm::StringRef way = llvm::StringRef(name).drop_back();
  const int count = name.back() - '0';
  if ((way != "x" && way != "y" && way != "z" && way != "spread") || count < 2 || count > most_merged)
    return Error(ErrorKind::Option, "there is no tuning " + quote(name));
  choices.merging = {count, way == "spread" ? 0 : way[0] - 'x', way != "spread"};
  choices.batches_divisions = true;
  return choices;
}

}  // namespace kirc
