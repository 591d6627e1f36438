#include "compiler/support/text.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace kirc {
namespace {

bool swaps_neighbours(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  const auto at = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  return at + 1 < a.size() && a[at] == b[at + 1] && a[at + 1] == b[at] &&
         a.substr(at + 2) == b.substr(at + 2);
}

}  // namespace

std::string counted(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return cat("1 ", singular);
  return plural.empty() ? cat(count, ' ', singular, 's') : cat(count, ' ', plural);
}

std::string to_text(const Dim3& value) { return cat('(', value.x, ", ", value.y, ", ", value.z, ')'); }

std::string did_you_mean(std::string_view name, std::span<const std::string_view> candidates) {
  // As in clang, up to a third of the characters may be wrong. A wrong case costs nothing.
  const auto limit = static_cast<unsigned>(std::min<size_t>((name.size() + 1) / 3, 8));
  std::string_view best;
  unsigned best_distance = limit + 1;
  for (const std::string_view candidate : candidates) {
    if (candidate == name) continue;
    const unsigned distance =
        swaps_neighbours(name, candidate)
            ? 1
            : llvm::StringRef(name).edit_distance_insensitive(candidate, true, limit + 1);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best.empty() ? "" : cat("; did you mean ", quote(best), '?');
}

}  // namespace kirc
