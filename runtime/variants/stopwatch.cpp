#include "runtime/variants/stopwatch.h"

#include <limits>

namespace kirc::jit {

using cuda::Success;

Stopwatch::~Stopwatch() {
  if (unread_.empty()) return;
  const cuda::Context::Current current(context_);
  while (!unread_.empty()) drop_oldest();
}

bool Stopwatch::time(StreamRef stream, double scale, llvm::function_ref<bool()> launch) {
  const cuda::Driver& api = context_.api;
  Timing& timing = unread_.emplace_back(Timing{.scale = scale});
  const bool has_started = api.create_event(&timing.start, 0) == Success &&
                           api.create_event(&timing.end, 0) == Success &&
                           api.record_event(timing.start, stream.handle) == Success;
  if (!launch()) return false;
  timing.is_recorded = has_started && api.record_event(timing.end, stream.handle) == Success;
  return true;
}

std::optional<double> Stopwatch::read() {
  if (unread_.empty()) return std::nullopt;
  const cuda::Driver& api = context_.api;
  const Timing& timing = unread_.front();
  if (timing.is_recorded && api.query_event(timing.end) == cuda::NotReady) return std::nullopt;
  double seconds = std::numeric_limits<double>::infinity();
  if (float milliseconds = 0;
      timing.is_recorded && api.milliseconds_between(&milliseconds, timing.start, timing.end) == Success)
    seconds = timing.scale * milliseconds / 1e3;
  drop_oldest();
  return seconds;
}

void Stopwatch::drop_oldest() {
  for (cuda::EventHandle event : {unread_.front().start, unread_.front().end}) {
    if (event != nullptr) context_.api.destroy_event(event);
  }
  unread_.erase(unread_.begin());
}

}  // namespace kirc::jit
