#include "compiler/support/contain.h"

#include <pthread.h>

#include "compiler/support/child_process.h"
#include "compiler/support/encoding.h"
#include "compiler/support/large_stack.h"

namespace kirc {
namespace {

struct Attempt {
  bool is_in_child = false;
  std::optional<Error> blame;
};

Attempt& this_attempt() {
  thread_local Attempt attempt;
  return attempt;
}

// A child would wait for ever for a lock that another thread held inside LLVM, so a fork waits until no
// thread compiles. Nobody waits long: the compile may be a slow one, or the host may have forked and left the
// gate shut.
class Gate {
 public:
  enum class For : uint8_t { Compile, Fork };

  explicit Gate(For purpose) {
    timespec deadline{};
    ::clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;
    const auto enter = purpose == For::Fork ? ::pthread_rwlock_timedwrlock : ::pthread_rwlock_timedrdlock;
    is_held_ = enter(&lock(), &deadline) == 0;
  }
  Gate(const Gate&) = delete;
  ~Gate() { leave(); }

  void leave() {
    if (std::exchange(is_held_, false)) ::pthread_rwlock_unlock(&lock());
  }

 private:
  static pthread_rwlock_t& lock() {
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    return lock;
  }

  bool is_held_;
};

Result<std::optional<std::string>> run_again_in_child(llvm::function_ref<Status()> work,
                                                      llvm::function_ref<std::string()> pack, Error blame) {
  const auto answer_in_child = [&] {
    this_attempt().is_in_child = true;
    std::string packed;
    const Status status = on_large_stack([&]() -> Status {
      try {
        KIRC_CHECK(work());
      } catch (const std::bad_alloc&) {  // a damaged length asks for any amount
        return Error(blame).note("the process that compiled it ran out of memory");
      } catch (const std::exception& fatal) {
        return Error(blame).note(fatal.what());
      }
      packed = pack();
      return {};
    });
    const Error error = status ? Error(ErrorKind::Input, std::vector<Diagnostic>{}) : status.error();
    return encoding::encode(static_cast<bool>(status), static_cast<uint8_t>(error.kind), error.does_not_suit,
                            error.diagnostics, packed);
  };
  Gate gate(Gate::For::Fork);
  const Result<std::string> answer = run_in_child(answer_in_child, [&] { gate.leave(); });
  if (!answer && answer.error().kind != ErrorKind::Input) return answer.error();
  if (!answer) return std::move(blame).note(answer.error().diagnostics[0].message);

  bool has_succeeded = false;
  uint8_t kind = 0;
  Error error(ErrorKind::Input, std::vector<Diagnostic>{});
  std::string packed;
  if (!encoding::decode(*answer, has_succeeded, kind, error.does_not_suit, error.diagnostics, packed))
    return blame;
  error.kind = static_cast<ErrorKind>(kind);
  if (!has_succeeded) return error;
  return std::optional(std::move(packed));
}

}  // namespace

Status require_child_process(Error blame) {
  Attempt& attempt = this_attempt();
  if (attempt.is_in_child) return {};
  attempt.blame = blame;
  return blame;
}

Result<std::optional<std::string>> run_contained(llvm::function_ref<Status()> work,
                                                 llvm::function_ref<std::string()> pack) {
  Gate gate(Gate::For::Compile);
  const Status status = on_large_stack(work);
  gate.leave();
  if (std::optional<Error> blame = std::exchange(this_attempt().blame, std::nullopt))
    return run_again_in_child(work, pack, *std::move(blame));
  if (!status) return status.error();
  return std::optional<std::string>();
}

}  // namespace kirc
