"""Operators that run no kernel."""

import re

_VIEWS = (
    "t|transpose|permute|view|_unsafe_view|view_as|reshape|_reshape_alias|as_strided|expand|expand_as|squeeze|"
    "unsqueeze|slice|select|narrow|split|split_with_sizes|chunk|unbind|flatten|unflatten|detach|alias|numpy_T|mT"
)
_BOOKKEEPING = r"empty\w*|new_empty\w*|resize|resolve_conj|resolve_neg|lift_fresh|result_type|to|contiguous|is_\w+|set"
_VIEW = re.compile(rf"aten::(?:{_VIEWS})_?$|inductor::_reinterpret_tensor$")
_NO_DATA = re.compile(
    rf"aten::(?:{_BOOKKEEPING}|_fused_sdp_choice|dropout|_to_copy|zeros\w*|zero)_?$|profiler::|prim::"
)


def is_view(name: str) -> bool:
    """It gives a tensor new sizes or strides, and shares its memory. `reshape` calls a copy where it cannot."""
    return bool(_VIEW.match(name))


def moves_no_data(name: str) -> bool:
    """Of itself, that is: it may call an operator that does."""
    return is_view(name) or bool(_NO_DATA.match(name))
