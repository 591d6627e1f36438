// Two versions of a module, kernel by kernel.
#include <algorithm>

#include "compiler/ptx/figures.h"
#include "compiler/ptx/kernels.h"
#include "compiler/ptx/line_diff.h"
#include "compiler/ptx/normal_form.h"
#include "compiler/stats/measure.h"
#include "compiler/support/large_stack.h"
#include "compiler/support/try.h"

namespace kirc {
namespace ptx {
namespace {

constexpr int absent = -1;

// By name. When one kernel is left on each side, it was renamed.
std::vector<Match> pair_kernels(const Stats& before, const Stats& after) {
  std::map<std::string_view, int> unpaired;
  for (int at = 0; at < std::ssize(after.kernels); ++at) unpaired[after.kernels[at].name] = at;
  std::vector<Match> pairs;
  for (int at = 0; at < std::ssize(before.kernels); ++at) {
    const auto partner = unpaired.extract(before.kernels[at].name);
    pairs.emplace_back(at, partner ? partner.mapped() : absent);
  }
  if (unpaired.size() == 1 && std::ranges::count(pairs, absent, &Match::second) == 1) {
    std::ranges::find(pairs, absent, &Match::second)->second = unpaired.begin()->second;
  } else {
    for (const auto& [name, at] : unpaired) pairs.emplace_back(absent, at);
  }
  return pairs;
}

std::vector<std::string> shapes_of(const Listing& listing) {
  std::vector<std::string> shapes;
  shapes.reserve(listing.lines.size());
  for (const Line& line : listing.lines) shapes.push_back(line.shape);
  return shapes;
}

// Numbers the names of `after` as their partners in `before` are, so that one new register does not renumber
// all that follow. Partners are those that most often stand in the same place of lines of the same shape.
std::vector<int> borrow_numbers(const Listing& before, const Listing& after) {
  std::map<Match, int> votes;
  for (const auto& [old_line, new_line] : match_lines(shapes_of(before), shapes_of(after))) {
    const std::vector<int>& old_names = before.lines[old_line].names;
    for (size_t at = 0; at < old_names.size(); ++at)
      ++votes[{old_names[at], after.lines[new_line].names[at]}];
  }
  std::vector<std::pair<Match, int>> ranked(votes.begin(), votes.end());
  std::ranges::sort(ranked, {}, [](const auto& entry) { return std::pair(-entry.second, entry.first); });

  const std::vector<int> old_numbers = number_names(before);
  std::vector<bool> is_taken(old_numbers.size());
  std::vector<int> numbers(after.families.size(), absent);
  for (const auto& [names, count] : ranked) {
    if (is_taken[names.first] || numbers[names.second] != absent) continue;
    is_taken[names.first] = true;
    numbers[names.second] = old_numbers[names.first];
  }
  std::map<std::string_view, int> sizes;
  for (const std::string_view family : before.families) ++sizes[family];
  for (size_t name = 0; name < numbers.size(); ++name) {
    if (numbers[name] == absent) numbers[name] = sizes[after.families[name]]++;
  }
  return numbers;
}

std::vector<std::string> lines_of(const Listing& listing, std::span<const int> numbers) {
  std::vector<std::string> lines;
  lines.reserve(listing.lines.size());
  for (const Line& line : listing.lines) lines.push_back(to_text(line, numbers));
  return lines;
}

std::string diff_code(const Listing& before, const Listing& after, std::string_view title, bool colour) {
  return unified_diff(lines_of(before, number_names(before)), lines_of(after, borrow_numbers(before, after)),
                      title, colour);
}

Listing list_root(const Module& module, const Root& root) {
  return list_code(module, reached_from(module, *root.function));
}

Result<Difference> compare(const Stats& before, const Stats& after, bool colour) {
  const Source old_source{before.file, before.ptx};
  const Source new_source{after.file, after.ptx};
  const Module old_module = KIRC_TRY(read_module(old_source));
  const Module new_module = KIRC_TRY(read_module(new_source));
  const std::vector<Root> old_roots = roots_of(old_module);
  const std::vector<Root> new_roots = roots_of(new_module);
  if (old_roots.size() != before.kernels.size() || new_roots.size() != after.kernels.size())
    return Error(ErrorKind::Option, "the figures are not those of the PTX; take both from measure()");
  const std::string& why_missing = before.why_missing.empty() ? after.why_missing : before.why_missing;

  std::string figures;
  std::string code;
  for (const auto& [old_at, new_at] : pair_kernels(before, after)) {
    if (old_at == absent || new_at == absent) {
      figures += old_at == absent ? cat('\n', after.kernels[new_at].name, ": added\n")
                                  : cat('\n', before.kernels[old_at].name, ": removed\n");
      continue;
    }
    const KernelStats& was = before.kernels[old_at];
    const KernelStats& now = after.kernels[new_at];
    const std::vector<Change> changes = compare_figures(was.figures, now.figures, why_missing.empty());
    const std::string hunks = diff_code(list_root(old_module, old_roots[old_at]),
                                        list_root(new_module, new_roots[new_at]), now.name, colour);
    // Nobody launches a Numba kernel by its symbol.
    const bool is_renamed =
        was.name != now.name && !is_numba_symbol(was.symbol) && !is_numba_symbol(now.symbol);
    if (changes.empty() && hunks.empty() && !is_renamed) continue;
    figures +=
        cat('\n', now.name, ':', is_renamed ? cat(" renamed from ", was.name) : "", '\n', to_text(changes));
    if (changes.empty() && !hunks.empty()) figures += "  the code changed, but no figure did\n";
    code += hunks;
  }
  const std::string note =
      why_missing.empty()
          ? ""
          : cat("\nnot compared: registers, spills, stack, shared, occupancy\n", why_missing, '\n');
  return Difference{figures.empty(), cat("--- ", title_of(before), "\n+++ ", title_of(after), '\n',
                                         figures.empty() ? "\nno difference\n" : figures, note,
                                         code.empty() ? "" : "\n", code)};
}

}  // namespace
}  // namespace ptx

Result<Difference> diff(const Stats& before, const Stats& after, bool colour) {
  return on_large_stack([&] { return ptx::compare(before, after, colour); });
}

}  // namespace kirc
