// A typed array that owns its memory on a device.
#pragma once

#include "kirc/device.h"

namespace kirc {

// In C order.
template <class T, int Rank = 1>
class Array {
 public:
  using Shape = std::array<int64_t, Rank>;

  static Result<Array> zeros(Device& device, const Shape& shape) {
    size_t bytes = sizeof(T);
    for (const int64_t extent : shape) {
      if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
        return Error(ErrorKind::Input, "an array cannot have the extent " + std::to_string(extent));
    }
    Result<std::unique_ptr<Buffer>> buffer = device.allocate(bytes);
    if (!buffer) return buffer.error();
    return Array(*std::move(buffer), shape);
  }

  static Result<Array> upload(Device& device, std::span<const T> values, const Shape& shape) {
    Result<Array> array = zeros(device, shape);
    if (!array) return array;
    if (values.size() != array->size()) {
      return Error(ErrorKind::Input, "the shape has " + std::to_string(array->size()) +
                                         " elements, and there are " + std::to_string(values.size()));
    }
    if (const Status written = array->buffer_->write(std::as_bytes(values)); !written) return written.error();
    return array;
  }

  static Result<Array> upload(Device& device, std::span<const T> values)
    requires(Rank == 1)
  {
    return upload(device, values, {std::ssize(values)});
  }

  // Waits for the default stream. std::vector<bool> holds bits, so bools come back as bytes.
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  Result<std::vector<Stored>> download() const {
    std::vector<Stored> values(size());
    if (const Status read = buffer_->read(std::as_writable_bytes(std::span(values))); !read)
      return read.error();
    return values;
  }

  T* data() const { return view_.data; }
  size_t size() const { return buffer_->size() / sizeof(T); }
  const Shape& shape() const { return view_.shape; }
  Buffer& buffer() const { return *buffer_; }
  const View<T, Rank>& view() const { return view_; }
  ArgumentView argument() const { return view_.argument(); }

 private:
  Array(std::unique_ptr<Buffer> buffer, const Shape& shape)
      : buffer_(std::move(buffer)),
        view_{static_cast<T*>(buffer_->data()), shape, std::nullopt, buffer_->location()} {}

  std::unique_ptr<Buffer> buffer_;
  View<T, Rank> view_;
};

}  // namespace kirc
