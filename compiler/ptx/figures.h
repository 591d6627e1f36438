// What each figure means, and whether a change in it is for the worse.
#pragma once

#include <array>

#include "kirc/ptx.h"

namespace kirc::ptx {

constexpr auto instruction_kinds =
    std::to_array<std::string_view>({"integer", "float", "special", "convert", "move", "memory", "control",
                                     "sync", "warp", "tensor", "other"});
constexpr auto memory_spaces =
    std::to_array<std::string_view>({"global", "shared", "local", "const", "param", "generic"});

// A figure at the top, such as "loads".
struct FigureRow {
  std::string_view name;
  std::string_view unit;
  std::string_view when_worse;
  bool is_from_assembler = false;
};

// In the order in which they are shown.
std::span<const FigureRow> figure_rows();

// Also for a figure under it. The name must be known.
const FigureRow& row_of(std::string_view name);

// Whether `name` is `whole`, or a part of it.
bool is_under(std::string_view name, std::string_view whole);

// "128 bytes", "75%"
std::string amount(std::string_view name, int64_t value);

enum class Verdict : uint8_t { Worse, Better, Neither };

struct Change {
  std::string name;
  int64_t before = 0;
  int64_t after = 0;
  Verdict verdict = Verdict::Neither;
  std::string_view cause;  // of a change for the worse
};

// The worse come first. The assembler's figures are passed over unless `with_assembler`.
std::vector<Change> compare_figures(const Figures& before, const Figures& after, bool with_assembler);

// Indented lines, in columns.
std::string to_text(std::span<const Change> changes);

}  // namespace kirc::ptx
