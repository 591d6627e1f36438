#include "compiler/support/text.h"
#include "compiler/support/try.h"
#include "kirc/files.h"
#include "kirc/named_arguments.h"
#include "tools/kirc/commands.h"

namespace kirc::command {

Result<Stats> measure_files(const CompileSettings& compile_settings, const StatsSettings& settings) {
  Inputs inputs = KIRC_TRY(read_inputs(compile_settings));
  // Here PTX is the subject, not something to link.
  std::ranges::move(std::exchange(inputs.options.link, {}), std::back_inserter(inputs.sources));
  StatsOptions options{.compile = std::move(inputs.options), .shared_bytes = settings.shared_bytes};
  if (!settings.block.empty()) {
    const Dim3 block = KIRC_TRY(parse_dim3(settings.block, "--block"));
    if (std::min({block.x, block.y, block.z}) < 1 || std::max({block.x, block.y, block.z}) > 1024)
      return Error(ErrorKind::Option, cat("a block has 1 to 1024 threads, not ", settings.block));
    options.block = block.count();
  }
  Stats stats = KIRC_TRY(measure(inputs.sources, options));
  show(stats.diagnostics);
  return stats;
}

Status show_stats(const CompileSettings& compile_settings, const StatsSettings& settings, bool as_json) {
  const Stats stats = KIRC_TRY(measure_files(compile_settings, settings));
  return write_file("-", as_json ? to_json(stats) : to_table(stats));
}

}  // namespace kirc::command
