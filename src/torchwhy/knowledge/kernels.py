"""Reads the names of device kernels: who wrote them, what they do, and what their parts stand for."""

import re
from collections.abc import Callable

# (pattern, library, what it does). The first match wins.
FAMILIES = [
    (r"[nr]ccl(?:Dev|Sym)?Kernel", "NCCL or RCCL", "A collective between ranks. Its time includes waiting for the last rank to arrive."),
    (r"multimem_all_|shot_all_reduce|cross_device_reduce|(?:dpsk::ep|deep_ep)::", "a custom collective", "Exchanges data between ranks."),
    (r"^triton_poi_", "Triton, from torch.compile", "Elementwise operators fused into one pass over memory."),
    (r"^triton_red_", "Triton, from torch.compile", "A reduction, fused with the operators around it."),
    (r"^triton_per_", "Triton, from torch.compile", "A persistent reduction, short enough to stay in registers, fused with the operators around it."),
    (r"^triton_tem_", "Triton, from torch.compile", "A matrix product or attention from a tuned template."),
    (r"^triton_", "Triton, from torch.compile", "Generated code."),
    (r"cudnn\w*sdpa", "cuDNN", "Fused attention, generated for this problem. An occupancy of 0% beside it is not a measurement."),
    (r"fmha_cutlass", "CUTLASS", "Memory-efficient attention: scores, softmax and values in one kernel."),
    (r"flash_(?:fwd|bwd)|pytorch_flash|FlashAttn", "FlashAttention", "Attention in one kernel that never stores the scores. Its low occupancy is by design."),
    (r"^attn_fwd|^bwd_kernel_d|fmha|unified_attention|paged_attention", "an attention library", "Fused attention."),
    (r"n(?:chwToNhwc|hwcToNchw)|batched_transpose|transpose_(?:NCHW|CNHW)", "cuDNN or MIOpen", "Converts a tensor's memory layout for a convolution. channels_last avoids it."),
    (r"cudnn::\w*:*bn_|MIOpenBatchNorm|batch_norm_|batchnorm_", "cuDNN, MIOpen or PyTorch", "Batch normalisation."),
    (r"fprop|dgrad|wgrad|implicit_convolve|[sh]\d*cudnn|winograd|conv2d_|conv_depthwise", "cuDNN", "A convolution."),
    (r"^igemm_|miopenSp3|naive_conv|grouped_conv", "MIOpen", "A convolution."),
    (r"^Cijk_", "Tensile (rocBLAS or hipBLASLt)", "A matrix product."),
    (r"gemv", "cuBLAS", "A matrix times a vector: limited by memory bandwidth, as in decoding one token."),
    (r"splitKreduce", "cuBLAS", "Adds up the parts of a matrix product that was split along its inner dimension."),
    (r"cutlass\w*gemm|cutlass.*Gemm", "CUTLASS", "A matrix product."),
    (r"^nvjet_|gemm(?!a)", "cuBLAS, or the vendor's own BLAS", "A matrix product."),
    (r"^_?(?:geglu|swiglu|rms_norm|layer_norm)\w*_(?:forward|backward)_kernel", "hand-written Triton, as in Liger", "Fused by hand: no guards, and no recompiling for new shapes."),
    (r"multi_tensor_apply", "PyTorch", "One operation on a whole list of tensors, as foreach and fused optimizers use."),
    (r"direct_copy_kernel|CatArrayBatchedCopy", "PyTorch", "A copy: a change of dtype or layout, or a concatenation."),
    (r"triu_tril", "PyTorch", "Builds a triangular matrix, usually a causal mask. Build it once, or pass is_causal=True."),
    (r"elementwise_kernel|ElementwiseKernel", "PyTorch", "An elementwise operation. It reads and writes whole tensors, so bandwidth limits it."),
    (r"(?i)softmax", "PyTorch", "A softmax."),
    (r"(?i)(?:layer|rms|group)_?norm|RowwiseMoments", "PyTorch or a kernel library", "A normalisation."),
    (r"reduce_kernel", "PyTorch", "A reduction such as a sum, a mean or a maximum."),
    (r"(?i)index|gather|scatter|embedding", "PyTorch", "Reads or writes rows by index."),
    (r"^SubTensorOp", "MIOpen", "Fills or casts a convolution's buffer."),
    (r"\bat::native::", "PyTorch", "The kernel of one of PyTorch's own operators."),
]  # fmt: skip

_ARCHITECTURES = {
    "70": "Volta",
    "75": "Turing",
    "80": "Ampere",
    "86": "Ampere",
    "89": "Ada",
    "90": "Hopper",
    "100": "Blackwell",
}
_LAYOUT = {"n": "as stored", "t": "transposed"}
_TENSILE_TYPES = {"S": "float32", "D": "float64", "H": "float16", "B": "bfloat16"}


def _fused(match: re.Match[str]) -> str:
    return match[1].strip("_").replace("__", "_").replace("_", " ")


# (aspect, pattern, words). The first match for each aspect wins.
_PARTS: list[tuple[str, str, str | Callable[[re.Match[str]], str]]] = [
    ("Architecture", r"(?:(?<![a-z])[sS]m|cutlass_)(\d{2,3})", lambda m: f"sm{m[1]} {_ARCHITECTURES.get(m[1], '')}".strip()),
    ("Architecture", r"(ampere|volta|turing|maxwell)_", lambda m: m[1].title()),
    ("Architecture", r"ISA(\d+\w?)|gfx(\d+\w?)", lambda m: f"gfx{(m[1] or m[2]).rstrip('_')}"),
    ("Data type", r"^Cijk_\w{4}_\w{4}_([SDHB])", lambda m: _TENSILE_TYPES[m[1]]),
    ("Data type", r"tf32|(?<!bf16_)(?<!f16_)s1688(?:gemm|cudnn)(?!_\w*f16)", "float32, multiplied as TF32"),
    ("Data type", r"(?i)e4m3|e5m2|fp8", "8-bit floats"),
    ("Data type", r"(?i)bf16|bfloat16|nvjet_(?:sm\d+_)?t[sh]", "bfloat16"),
    ("Data type", r"(?i)fp?16|half|h(?:884|1688|16816|gemm)|nvjet_(?:sm\d+_)?h[sh]", "float16"),
    ("Data type", r"dgemm|d884|f64|double", "float64"),
    ("Data type", r"sgemm|scudnn|f32|\bfloat\b", "float32"),
    ("Tensor cores", r"simt|ffma|sgemm|scudnn", "no"),
    ("Tensor cores", r"(?<![a-z])[shd](884|1688|16816|161616)", lambda m: f"yes, with {m[1]} instructions"),
    ("Tensor cores", r"tensorop|wmma|tf32|nvjet|warpgroup|_MI\d+x\d+", "yes"),
    ("Tile", r"(?:tilesize|_MT|_)(\d+x\d+(?:x\d+)?)(?=_|$)", lambda m: f"{m[1]}; the shapes choose it, so equal work can get different kernels"),
    ("Pipeline", r"stages?_?(?:\d+x)?(\d+)", lambda m: f"{m[1]} stages"),
    ("Layout", r"_([nt])([nt])(?=_|$)|_([NT])([NT])[NT]$", lambda m: f"A {_LAYOUT[(m[1] or m[3]).lower()]}, B {_LAYOUT[(m[2] or m[4]).lower()]}"),
    ("Layout", r"^Cijk_A(ilk|lik)_B(ljk|jlk)", lambda m: f"A {_LAYOUT['n' if m[1] == 'ilk' else 't']}, B {_LAYOUT['n' if m[2] == 'ljk' else 't']}"),
    ("Layout", r"(?i)_(nhwc|nchw)", lambda m: m[1].upper()),
    ("Alignment", r"_aligna?(\d+)", lambda m: f"{m[1]} elements"),
    ("Pass", r"dgrad", "backward, for the input"),
    ("Pass", r"wgrad|_wrw", "backward, for the weights"),
    ("Pass", r"_bwd|_bw_|[bB]ackward|cutlassB|bprop", "backward"),
    ("Pass", r"fprop|_fwd|_fw_|cutlassF", "forward"),
    ("Fused operators", r"^triton_\w+?_fused(_\w+?)_\d+$", _fused),
    ("Fused operators", r"gemm\w*?_(relu|gelu)|_(bias)_", lambda m: m[1] or m[2]),
    ("Collective", r"Kernel_(?!Generic)([A-Za-z]+)(?=[_(]).*(?:nccl|RING|TREE|LL|SIMPLE)", lambda m: m[1]),
    ("Algorithm", r"_(RING|TREE|NVLS|COLLNET)(?:_(LL128|LL|SIMPLE))?", lambda m: ", protocol ".join(filter(None, m.groups()))),
]  # fmt: skip

_NOISE = re.compile(r"^void |^std::enable_if<.*?>::type |\(anonymous namespace\)::")
_WRAPPERS = re.compile(r"elementwise_kernel|reduce_kernel|multi_tensor_apply_kernel")
_OPERATION = re.compile(r"\w*(?:Functor|_kernel|KernelImpl|Ops|_functor)\w*|std::(?:multiplies|divides|plus|minus)")
_PLUMBING = re.compile(
    r"elementwise|reduce_kernel|multi_tensor|gpu_kernel|(?:Binary|[AB]?Unary)(?:Op\w*)?Functor|Pointwise"
)


def family_of(name: str) -> tuple[str, str] | None:
    return next(((library, does) for pattern, library, does in FAMILIES if re.search(pattern, name)), None)


def parts_of(name: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for aspect, pattern, words in _PARTS:
        if aspect not in parts and (match := re.search(pattern, name)):
            parts[aspect] = words if isinstance(words, str) else words(match)
    return parts


def short_name(name: str) -> str:
    """The part of a kernel's name that tells it from others. Any other name is returned as it is."""
    name = name[:2000]
    if tensile := re.match(r"(Cijk_\w{4}_\w{4}_[A-Z0-9]+)\w*?(_MT\d+x\d+x\d+)", name):
        return tensile[1] + tensile[2]
    if not re.search(r"^void |^std::enable_if|\w\(.*\)$", name) or name.startswith(("enumerate(", "iter(")):
        return name
    bare = _NOISE.sub("", name)
    if inner := re.match(r"cutlass::(?:Kernel2?|device_kernel)<(\w+)>", bare):
        return inner[1]
    base = re.split("[<(]", bare, maxsplit=1)[0]
    base = base if base.endswith("::kernel") else base.rpartition("::")[2]
    if wrapper := _WRAPPERS.search(base):
        operation = next((found for found in _OPERATION.findall(bare) if not _PLUMBING.search(found)), None)
        operation = operation or next((found for found in _OPERATION.findall(bare) if "Functor" in found), "")
        return f"{wrapper[0].removesuffix('_kernel')} {operation}".strip()
    return base or name
