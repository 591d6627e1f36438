#include "kirc/cache.h"

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "tools/kirc/commands.h"

namespace kirc::command {
namespace {

// "1.5 MiB"
std::string size_text(int64_t bytes) {
  constexpr auto units = std::to_array<std::string_view>({"KiB", "MiB", "GiB", "TiB"});
  if (bytes < 1024) return counted(bytes, "byte");
  size_t unit = 0;
  for (; bytes >= 1 << 20 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  const int64_t tenths = ((bytes * 10) + 512) / 1024;
  return cat(tenths / 10, '.', tenths % 10, ' ', units[unit]);
}

}  // namespace

Status manage_cache(bool clear) {
  const CacheUse use = KIRC_TRY(cache_use());
  if (clear) {
    KIRC_CHECK(clear_cache());
    return write_file("-", cat("removed ", counted(use.entries, "entry", "entries"), ", ",
                               size_text(use.bytes), ", from ", use.folder, '\n'));
  }
  return write_file("-", cat("folder   ", use.folder, "\nentries  ", use.entries, "\nsize     ",
                             size_text(use.bytes), "\ncap      ",
                             use.max_bytes == 0 ? "0, so the cache is off" : size_text(use.max_bytes), '\n'));
}

}  // namespace kirc::command
