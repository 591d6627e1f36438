"""Functions in KIR for the operations whose results in Numba differ from those of KIR's own."""

import textwrap

from kirc.translate import values
from kirc.translate.context import Context
from kirc.translate.types import Scalar, Type
from kirc.translate.values import Value

# NAME is the function's name, ITS_TYPE the type that it is written for, and ITS_PART that of `.real`.
_FUNCTIONS = {
    "floor_divide": """
        fn NAME(x: i64, y: i64) -> i64 {
          return if y == -1 and x == -0x8000_0000_0000_0000 { 0 } else { x // y }
        }""",
    "integer_power": """
        fn NAME(x: ITS_TYPE, exponent: i64) -> ITS_TYPE {
          if exponent < 0 and x == 0 { return ITS_TYPE(1) << 63 }
          return x ** exponent
        }""",
    "float_power": """
        fn NAME(x: ITS_TYPE, count: u64, inverts: bool) -> ITS_TYPE {
          if count > 65536 { return ITS_TYPE(pow(f64(x), if inverts { -f64(count) } else { f64(count) })) }
          var product, square, rest = ITS_TYPE(1), x, count
          while rest != 0 {
            if rest & 1 != 0 { product *= square }
            square *= square
            rest >>= 1
          }
          return if inverts { ITS_TYPE(1 / f64(product)) } else { product }
        }""",
    "complex_divide": """
        fn NAME(x: ITS_TYPE, y: ITS_TYPE) -> ITS_TYPE {
          if abs(y.real) >= abs(y.imag) {
            let slope = y.imag / y.real
            let scale = y.real + y.imag * slope
            return ITS_TYPE((x.real + x.imag * slope) / scale, (x.imag - x.real * slope) / scale)
          }
          let slope = y.real / y.imag
          let scale = y.real * slope + y.imag
          return ITS_TYPE((x.real * slope + x.imag) / scale, (x.imag * slope - x.real) / scale)
        }""",
    "from_polar": """
        fn NAME(radius: ITS_PART, angle: ITS_PART) -> ITS_TYPE {
          if radius == 0 and not isfinite(angle) { return 0 }
          if isinf(radius) and not isfinite(angle) { return ITS_TYPE(radius, angle) }
          return rect(radius, angle)
        }""",
    "complex_power": """
        fn NAME(x: ITS_TYPE, y: ITS_TYPE) -> ITS_TYPE {
          if y == 0 { return 1 }
          if x == 0 and y.real == 0 { return 0 }
          let radius, angle = hypot(x.real, x.imag), atan2(x.imag, x.real)
          var length, turn = pow(radius, y.real), angle * y.real
          if y.imag != 0 {
            length /= exp(angle * y.imag)
            turn += y.imag * log(radius)
          }
          return ITS_TYPE(length, 0) * ITS_TYPE(cos(turn), sin(turn))
        }""",
}


def support_call(cx: Context, result: Type, name: str, kind: Scalar, *arguments: Value) -> Value:
    def write(own_name: str) -> list[str]:
        text = textwrap.dedent(_FUNCTIONS[name]).strip()
        return (
            text.replace("ITS_TYPE", kind.name)
            .replace("ITS_PART", kind.part.name)
            .replace("NAME", own_name)
            .splitlines()
        )

    function = cx.program.item(
        cx.instance, (name, kind.name), f"{name}_{kind.name}", lambda item: write(item.name)
    )
    return values.call(result, function, *arguments)
