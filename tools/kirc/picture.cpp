#include "tools/kirc/picture.h"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/abi/scalars.h"
#include "compiler/support/text.h"

namespace kirc::command {
namespace {

std::string to_grey(const HostArray& array) {
  const auto value = [&](int64_t at) {
    return to_double(array.element.scalar, &array.bytes[at * array.element.size]);
  };
  double least = std::numeric_limits<double>::max();
  double greatest = std::numeric_limits<double>::lowest();
  for (int64_t at = 0; at < array.size(); ++at) {
    if (!std::isfinite(value(at))) continue;
    least = std::min(least, value(at));
    greatest = std::max(greatest, value(at));
  }
  std::string grey(array.size(), '\0');
  for (int64_t at = 0; at < array.size(); ++at) {
    const double share = (value(at) / 2 - least / 2) / (greatest / 2 - least / 2);  // halves cannot overflow
    if (share > 0) grey[at] = static_cast<char>(std::lround(std::min(share, 1.0) * 255));
  }
  return grey;
}

}  // namespace

Status check_drawable(const Type& element, const std::vector<int64_t>& shape) {
  const bool is_real = element.kind == Type::Kind::Scalar && !abi::is_complex(element.scalar);
  const bool is_colour =
      element.scalar == Scalar::U8 && shape.size() == 3 && (shape[2] == 3 || shape[2] == 4);
  if (!is_real || (shape.size() != 2 && !is_colour)) {
    return Error(
        ErrorKind::Input,
        "a picture needs a 2-D array of real numbers, or a u8 array of shape (height, width, 3 or 4)");
  }
  if (std::min(shape[0], shape[1]) >= 1 && std::max(shape[0], shape[1]) <= PNG_USER_WIDTH_MAX) return {};
  return Error(ErrorKind::Input, cat("each side of a picture is from 1 to ", PNG_USER_WIDTH_MAX, " pixels"));
}

Result<std::string> to_png(HostArray array) {
  array = std::move(array).in_order(/*fortran=*/false);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = array.shape[0];
  image.width = array.shape[1];
  image.format = array.shape.size() == 2 ? PNG_FORMAT_GRAY
                 : array.shape[2] == 3   ? PNG_FORMAT_RGB
                                         : PNG_FORMAT_RGBA;
  const std::string pixels = array.shape.size() == 2 ? to_grey(array) : std::move(array.bytes);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    return Error(ErrorKind::Input, cat("cannot make the picture: ", image.message));
  }
  file.resize(size);
  return file;
}

}  // namespace kirc::command
