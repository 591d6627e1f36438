#include "compiler/support/text.h"
#include "kirc/device.h"

namespace kirc {
namespace {

Error too_long(size_t bytes, size_t size) {
  return {ErrorKind::Input, cat("cannot copy ", bytes, " bytes: the buffer has ", size)};
}

}  // namespace

Status Buffer::write(std::span<const std::byte> from_host) {
  if (from_host.size() > size()) return too_long(from_host.size(), size());
  return from_host.empty() ? Status() : copy_in(from_host);
}

Status Buffer::read(std::span<std::byte> to_host) const {
  if (to_host.size() > size()) return too_long(to_host.size(), size());
  return to_host.empty() ? Status() : copy_out(to_host);
}

}  // namespace kirc
