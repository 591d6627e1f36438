// Zeroed memory that costs nothing until it is touched.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <new>
#include <utility>

namespace kirc::cpu {

class Pages {
 public:
  Pages() = default;
  // Throws std::bad_alloc. Unless `will_use_all`, the system is not asked whether it could back every page.
  explicit Pages(size_t size, bool will_use_all = false) : size_(std::max<size_t>(size, 1)) {
    void* memory = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | (will_use_all ? 0 : MAP_NORESERVE), -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    if (!will_use_all) ::madvise(memory, size_, MADV_NOHUGEPAGE);
    data_ = static_cast<std::byte*>(memory);
  }
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Pages() {
    if (data_ != nullptr) ::munmap(data_, size_);
  }

  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kirc::cpu
