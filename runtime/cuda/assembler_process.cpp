#include "runtime/cuda/assembler_process.h"

#include <fcntl.h>
#include <llvm/ADT/ScopeExit.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <vector>

#include "compiler/toolkit/locate.h"

namespace kirc::cuda {
namespace {

bool start(std::vector<const char*> words, int socket) {
  words.push_back(nullptr);
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  const llvm::scope_exit destroy([&] { ::posix_spawn_file_actions_destroy(&files); });
  ::posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, socket, STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  if (::posix_spawn(&child, words[0], &files, nullptr, const_cast<char**>(words.data()), environ) != 0)
    return false;
  ::waitpid(child, nullptr, 0);  // it leaves the work to a copy of itself at once
  return true;
}

}  // namespace

std::optional<std::string> assemble_in_process_of_its_own(const std::string& library, std::string_view ptx,
                                                          std::span<const char* const> flags,
                                                          llvm::function_ref<bool()> is_cancelled) {
  static const auto program =
      std::filesystem::path(Environment::current().library).replace_filename("kirc/kirc-assembler");
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return std::nullopt;
  const int own = ends[0];
  pid_t worker = 0;
  const llvm::scope_exit end([&] {
    ::shutdown(own, SHUT_RDWR);  // which ends the program
    ::close(own);
    if (worker > 0) ::waitpid(worker, nullptr, 0);  // the first process of a container adopts it
  });
  std::vector<const char*> words{program.c_str(), library.c_str()};
  words.insert(words.end(), flags.begin(), flags.end());
  const bool has_started = start(std::move(words), ends[1]);
  ::close(ends[1]);
  if (!has_started || ::recv(own, &worker, sizeof worker, MSG_WAITALL) != sizeof worker || worker <= 0)
    return std::nullopt;

  for (ssize_t sent = 0; !ptx.empty(); ptx.remove_prefix(sent)) {
    sent = ::send(own, ptx.data(), ptx.size(), MSG_NOSIGNAL);
    if (sent < 0) return "";
  }
  ::shutdown(own, SHUT_WR);
  std::string answer;
  std::array<char, 1 << 14> piece{};
  while (!is_cancelled()) {
    constexpr int milliseconds = 5;
    if (pollfd waiting{own, POLLIN, 0}; ::poll(&waiting, 1, milliseconds) <= 0) continue;
    const ssize_t count = ::read(own, piece.data(), piece.size());
    if (count <= 0) return answer;
    answer.append(piece.data(), count);
  }
  return "";
}

}  // namespace kirc::cuda
