"""The KIR that finds, at run time, in which order one view can be assigned to another that overlaps it."""

from kirc.translate import types as t
from kirc.translate.arrays import start_address
from kirc.translate.context import Context
from kirc.translate.program import Item

_TEMPLATE = """\
fn {name}(to: {to_type}, source: {source_type}) -> i64 {{
  if to.size == 0 {{ return 0 }}
  let a, b = {to_start}, {source_start}
  if a + {to_top} + {to_bytes} <= b + {source_bottom} {{ return 0 }}
  if b + {source_top} + {source_bytes} <= a + {to_bottom} {{ return 0 }}
  let alike = {is_alike}
  if alike and a == b {{ return 0 }}
  if alike and {is_rising} {{ return if a > b {{ 1 }} else {{ 2 }} }}
  var found = 0
  for written in range(to.size) {{
    for read in range(to.size) {{
      let gap = a + {to_offset} - (b + {source_offset})
      if written != read and -{to_bytes} < gap < {source_bytes} {{
        found |= if written < read {{ 1 }} else {{ 2 }}
      }}
    }}
  }}
  return found
}}"""


def hazard_function(cx: Context, target: t.Array, source: t.Array) -> str:
    """Its result has 1 if going forwards reads what is already overwritten, and 2 if going backwards does."""
    axes = range(target.rank)

    def parts(item: Item, name: str, array: t.Array, position: str) -> dict[str, object]:
        own = range(array.rank)
        spans = [f"({name}.shape[{k}] - 1) * {name}.strides[{k}]" for k in own]
        # The index along each axis of the target, from a position in C order.
        indices = [
            position + "".join(f" // to.shape[{j}]" for j in axes[k + 1 :]) + f" % to.shape[{k}]"
            for k in axes
        ]
        steps = [f"min({indices[k - array.rank]}, {name}.shape[{k}] - 1) * {name}.strides[{k}]" for k in own]
        return {
            f"{name}_type": cx.program.type_name(item, array),
            f"{name}_bytes": t.size_of(array.element),
            f"{name}_start": f"i64({start_address(name, array)})",
            f"{name}_top": " + ".join(f"max({span}, 0)" for span in spans),
            f"{name}_bottom": " + ".join(f"min({span}, 0)" for span in spans),
            f"{name}_offset": " + ".join(steps),
        }

    def write(item: Item) -> list[str]:
        same = [
            f"to.shape[{k}] == source.shape[{k}] and to.strides[{k}] == source.strides[{k}]" for k in axes
        ]
        can_be_alike = (target.rank, t.size_of(target.element)) == (source.rank, t.size_of(source.element))
        rising = [f"to.strides[{k - 1}] >= to.shape[{k}] * to.strides[{k}]" for k in axes[1:]]
        return _TEMPLATE.format(
            name=item.name,
            is_alike=" and ".join(same) if can_be_alike else "false",
            is_rising=" and ".join([*rising, f"to.strides[{axes[-1]}] > 0"]),
            **parts(item, "to", target, "written"),
            **parts(item, "source", source, "read"),
        ).splitlines()

    return cx.program.item(cx.instance, ("hazards", target, source), "overlap_hazards", write)
