#include "compiler/ptx/line_diff.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/support/text.h"

namespace kirc::ptx {
namespace {

// Myers's search, which gives up after a fixed number of edits.
class Search {
 public:
  Search(std::span<const int> a, std::span<const int> b) : a_(a), b_(b) {}

  // Adds the matches on the path that gets furthest, moved by `origin`, and returns where that path ends.
  Match run(Match origin, std::vector<Match>& matches) {
    constexpr int most_edits = 1024;
    int best = 0;
    for (int edits = 0; edits <= most_edits && progress(best) < std::ssize(a_) + std::ssize(b_); ++edits) {
      std::vector<int> row(edits + 1);
      for (int diagonal = -edits; diagonal <= edits; diagonal += 2) {
        int x = start_of(edits, diagonal).first;
        while (x >= 0 && x < std::ssize(a_) && x - diagonal < std::ssize(b_) && a_[x] == b_[x - diagonal])
          ++x;
        row[(diagonal + edits) / 2] = x;
      }
      rows_.push_back(std::move(row));
      best = -edits;
      for (int diagonal = -edits; diagonal <= edits; diagonal += 2) {
        if (std::pair(progress(diagonal), -std::abs(diagonal)) > std::pair(progress(best), -std::abs(best)))
          best = diagonal;
      }
    }
    const int last = static_cast<int>(rows_.size()) - 1;
    const size_t known = matches.size();
    for (int edits = last, diagonal = best; edits >= 0; --edits) {
      const auto [start, previous] = start_of(edits, diagonal);
      for (int x = reach(edits, diagonal) - 1; x >= start; --x)
        matches.emplace_back(origin.first + x, origin.second + x - diagonal);
      diagonal = previous;
    }
    std::reverse(matches.begin() + static_cast<ptrdiff_t>(known), matches.end());
    return {origin.first + reach(last, best), origin.second + reach(last, best) - best};
  }

 private:
  // How far along `a` a path of so many edits gets on a diagonal; negative when none does.
  int reach(int edits, int diagonal) const {
    return edits < 0 || std::abs(diagonal) > edits ? -1 : rows_[edits][(diagonal + edits) / 2];
  }

  int progress(int diagonal) const {
    const int x = reach(static_cast<int>(rows_.size()) - 1, diagonal);
    return x < 0 ? -1 : (2 * x) - diagonal;
  }

  // Where the last edit of that path leaves it, and the diagonal that it came from.
  std::pair<int, int> start_of(int edits, int diagonal) const {
    if (edits == 0) return {0, 0};
    int by_adding = reach(edits - 1, diagonal + 1);
    if (by_adding - diagonal > std::ssize(b_)) by_adding = -1;
    const int before_removing = reach(edits - 1, diagonal - 1);
    const int by_removing =
        before_removing < 0 || before_removing == std::ssize(a_) ? -1 : before_removing + 1;
    return by_removing > by_adding ? std::pair(by_removing, diagonal - 1)
                                   : std::pair(by_adding, diagonal + 1);
  }

  std::span<const int> a_;
  std::span<const int> b_;
  std::vector<std::vector<int>> rows_;  // one for each number of edits
};

struct Edit {
  char sign;
  const std::string* line;
  Match place;
};

std::vector<Edit> edits_between(std::span<const std::string> before, std::span<const std::string> after) {
  std::vector<Match> matches = match_lines(before, after);
  matches.emplace_back(before.size(), after.size());
  std::vector<Edit> edits;
  Match at;
  for (const Match& match : matches) {
    for (; at.first < match.first; ++at.first) edits.push_back({'-', &before[at.first], at});
    for (; at.second < match.second; ++at.second) edits.push_back({'+', &after[at.second], at});
    if (at.first < std::ssize(before)) edits.push_back({' ', &before[at.first], at});
    at = {at.first + 1, at.second + 1};
  }
  return edits;
}

std::string hunk(std::span<const Edit> edits, std::string_view title, bool colour) {
  const auto paint = [&](std::string_view code, const std::string& line) {
    return colour ? cat("\033[", code, 'm', line, "\033[0m\n") : line + '\n';
  };
  const auto range = [&](int start, char other_sign) {
    const auto count = std::ssize(edits) - std::ranges::count(edits, other_sign, &Edit::sign);
    return cat(start + static_cast<int>(count > 0), ',', count);
  };
  std::string text =
      paint("36", cat("@@ -", range(edits[0].place.first, '+'), " +", range(edits[0].place.second, '-'),
                      " @@", title.empty() ? "" : " ", title));
  for (const Edit& edit : edits) {
    text += edit.sign == ' ' ? cat(' ', *edit.line, '\n')
                             : paint(edit.sign == '-' ? "31" : "32", edit.sign + *edit.line);
  }
  return text;
}

}  // namespace

std::vector<Match> match_lines(std::span<const std::string> before, std::span<const std::string> after) {
  std::unordered_map<std::string_view, int> numbers;
  const auto to_numbers = [&](std::span<const std::string> lines) {
    std::vector<int> result;
    result.reserve(lines.size());
    for (const std::string& line : lines)
      result.push_back(numbers.try_emplace(line, numbers.size()).first->second);
    return result;
  };
  const std::vector<int> a = to_numbers(before);
  const std::vector<int> b = to_numbers(after);
  std::vector<Match> matches;
  for (Match at; at.first < std::ssize(a) && at.second < std::ssize(b);)
    at = Search(std::span(a).subspan(at.first), std::span(b).subspan(at.second)).run(at, matches);
  return matches;
}

std::string unified_diff(std::span<const std::string> before, std::span<const std::string> after,
                         std::string_view title, bool colour) {
  constexpr size_t context = 3;
  const std::vector<Edit> edits = edits_between(before, after);
  std::string text;
  for (size_t at = 0; at < edits.size(); ++at) {
    if (edits[at].sign == ' ') continue;
    const size_t first = at - std::min(at, context);
    size_t last_change = at;
    for (; at < edits.size() && at <= last_change + (2 * context) + 1; ++at) {
      if (edits[at].sign != ' ') last_change = at;
    }
    at = std::min(last_change + context, edits.size() - 1);
    text += hunk(std::span(edits).subspan(first, at + 1 - first), title, colour);
  }
  return text;
}

}  // namespace kirc::ptx
