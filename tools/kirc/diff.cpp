#include <unistd.h>

#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/flags.h"
#include "tools/kirc/commands.h"

namespace kirc::command {

Status diff_files(const CompileSettings& compile_settings, const StatsSettings& settings,
                  const std::array<std::string, 2>& flags) {
  const std::vector<std::string>& files = compile_settings.files;
  if (files.size() > 2) return Error(ErrorKind::Option, cat("diff takes two files, not ", files.size()));
  if (files.size() == 1 && flags[0] == flags[1]) {
    return Error(ErrorKind::Option, "there is nothing to compare the file with")
        .note("name another file, or two choices, as in --backend nvptx,nvvm or --arch sm_80,sm_90");
  }
  if (files.front() == "-" && files.back() == "-")
    return Error(ErrorKind::Option, "standard input can be only one side of a diff");
  const auto measure_side = [&](const std::string& file, const std::string& own_flags) -> Result<Stats> {
    CompileSettings side = compile_settings;
    side.files = {file};
    KIRC_CHECK(apply_compile_flags(side.options, own_flags));
    Stats stats = KIRC_TRY(measure_files(side, settings));
    stats.file += own_flags;
    return stats;
  };
  const Stats before = KIRC_TRY(measure_side(files.front(), flags[0]));
  const Stats after = KIRC_TRY(measure_side(files.back(), flags[1]));
  const Difference difference = KIRC_TRY(diff(before, after, wants_colour(STDOUT_FILENO)));
  KIRC_CHECK(write_file("-", difference.text));
  return difference.is_same ? Status() : already_reported();
}

}  // namespace kirc::command
