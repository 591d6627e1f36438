#include "compiler/ptx/figures.h"

#include <algorithm>
#include <set>

#include "compiler/support/text.h"

namespace kirc::ptx {
namespace {

constexpr auto rows = std::to_array<FigureRow>({
    {"instructions", "", "more instructions"},
    {"loads", "", "more loads"},
    {"stores", "", "more stores"},
    {"atomics", "", "more atomics"},
    {"readonly_loads", "", "lost read-only loads"},
    {"f64", "", "more f64 operations"},
    {"int64", "", "more 64-bit integer work"},
    {"divisions", "", "more divisions"},
    {"branches", "", "more branches"},
    {"calls", "", "more calls"},
    {"barriers", "", "more barriers"},
    {"registers", "", "more registers", true},
    {"spills", " bytes", "registers spill to local memory", true},
    {"stack", " bytes", "more local memory", true},
    {"shared", " bytes", "more shared memory", true},
    {"occupancy", "%", "lower occupancy", true},
});

bool is_access(std::string_view name) {
  return is_under(name, "loads") || is_under(name, "stores") || is_under(name, "atomics");
}

std::vector<std::string> all_names() {
  std::vector<std::string> names{"spills.stores", "spills.loads"};
  for (const std::string_view kind : instruction_kinds) names.push_back(cat("instructions.", kind));
  for (const FigureRow& row : rows) {
    names.emplace_back(row.name);
    if (!is_access(row.name)) continue;
    for (const std::string_view space : memory_spaces) {
      names.push_back(cat(row.name, '.', space));
      for (int bits = 8; bits <= 256; bits *= 2) names.push_back(cat(row.name, '.', space, '.', bits));
    }
  }
  return names;
}

int64_t width_of(const std::string& name) { return std::strtol(&name[name.rfind('.') + 1], nullptr, 10); }

// The same bytes in more accesses are worse, and in fewer are better, whichever way one width's count goes.
void judge_access(Change& change, const Figures& before, const Figures& after) {
  const std::string space = change.name.substr(0, change.name.rfind('.'));
  const int64_t growth = figure(after, space) - figure(before, space);
  int64_t narrower_growth = 0;
  for (int64_t bits = 8; bits < width_of(change.name); bits *= 2)
    narrower_growth += figure(after, cat(space, '.', bits)) - figure(before, cat(space, '.', bits));
  const bool rose = change.after > change.before;
  change.verdict = Verdict::Neither;
  if (space.ends_with(".param")) return;  // the assembler turns these into operands
  if (!rose && growth > 0 && narrower_growth > 0 && !is_under(space, "atomics")) {
    change.verdict = Verdict::Worse;
    change.cause = is_under(space, "loads") ? "lost vector load" : "lost vector store";
  } else if (growth != 0) {
    change.verdict = growth < 0 ? Verdict::Better : rose ? Verdict::Worse : Verdict::Neither;
  }
}

void judge(Change& change, const Figures& before, const Figures& after) {
  const bool rose = change.after > change.before;
  change.cause = row_of(change.name).when_worse;
  change.verdict = rose == (change.name == "occupancy") ? Verdict::Better : Verdict::Worse;
  if (change.name.starts_with("instructions.")) change.verdict = Verdict::Neither;
  if (is_access(change.name)) judge_access(change, before, after);
  if (change.name == "readonly_loads") {
    const auto others = [](const Figures& figures) {
      return figure(figures, "loads.global") + figure(figures, "loads.generic") -
             figure(figures, "readonly_loads");
    };
    const int64_t growth = others(after) - others(before);
    change.verdict = !rose && growth > 0  ? Verdict::Worse
                     : rose && growth < 0 ? Verdict::Better
                                          : Verdict::Neither;
  }
}

}  // namespace

std::span<const FigureRow> figure_rows() { return rows; }

bool is_under(std::string_view name, std::string_view whole) {
  return name.starts_with(whole) && (name.size() == whole.size() || name[whole.size()] == '.');
}

const FigureRow& row_of(std::string_view name) {
  return *std::ranges::find_if(rows, [&](const FigureRow& row) { return is_under(name, row.name); });
}

std::string amount(std::string_view name, int64_t value) { return cat(value, row_of(name).unit); }

std::vector<Change> compare_figures(const Figures& before, const Figures& after, bool with_assembler) {
  std::set<std::string> names{"instructions"};
  for (const Figures* figures : {&before, &after}) {
    for (const auto& [name, value] : *figures) names.insert(name);
  }
  std::vector<Change> changes;
  for (const std::string& name : names) {
    Change change{name, figure(before, name), figure(after, name)};
    if (change.before == change.after || (row_of(name).is_from_assembler && !with_assembler)) continue;
    judge(change, before, after);
    changes.push_back(std::move(change));
  }
  // The count of instructions is mostly a symptom, so it follows the causes.
  std::ranges::sort(changes, {}, [](const Change& change) {
    return std::tuple(change.verdict, change.name == "instructions", &row_of(change.name),
                      std::string_view(change.name));
  });
  return changes;
}

std::string to_text(std::span<const Change> changes) {
  std::vector<std::array<std::string, 4>> cells;
  std::array<size_t, 4> widths{};
  for (const Change& change : changes) {
    const int64_t growth = change.after - change.before;
    cells.push_back({change.name, cat(change.before, " -> ", amount(change.name, change.after)),
                     cat(growth > 0 ? "+" : "", growth),
                     change.verdict == Verdict::Worse    ? cat("worse: ", change.cause)
                     : change.verdict == Verdict::Better ? "better"
                                                         : ""});
    for (size_t at = 0; at < widths.size(); ++at) widths[at] = std::max(widths[at], cells.back()[at].size());
  }
  std::string text;
  for (const auto& row : cells) {
    for (size_t at = 0; at < widths.size(); ++at)
      text += cat("  ", row[at], std::string(widths[at] - row[at].size(), ' '));
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace kirc::ptx

namespace kirc {

Status check_figure_name(std::string_view name) {
  static const std::vector<std::string> names = ptx::all_names();
  if (std::ranges::find(names, name) != names.end()) return {};
  return Error(ErrorKind::Input,
               cat("unknown figure ", quote(name), did_you_mean(name, names, std::identity())))
      .note(cat("the figures are ", join(ptx::rows, ", ", [](const ptx::FigureRow& row) { return row.name; }),
                ", and their parts, such as loads.global.128"));
}

int64_t figure(const Figures& figures, std::string_view name) {
  int64_t total = 0;
  for (auto at = figures.lower_bound(name); at != figures.end() && at->first.starts_with(name); ++at) {
    if (ptx::is_under(at->first, name)) total += at->second;
  }
  return total;
}

}  // namespace kirc
