"""What event names mean. The one place for this knowledge: add new names here."""

import re
import sys
from functools import lru_cache
from itertools import compress, count

from torchwhy.trace.kinds import Role, Work

STEP_PREFIX = "ProfilerStep#"
MODULE_PREFIX = "nn.Module: "


def _alternatives(patterns: dict[Role, str]) -> re.Pattern[str]:
    # With its group last, a pattern is passed over at its first letter.
    return re.compile("|".join(f"(?:{pattern})(?P<{role.name}>)" for role, pattern in patterns.items()))


_FRAMEWORK = _alternatives(
    {
        Role.STEP: r"ProfilerStep#\d{1,18}$",
        Role.INPUT: r"(?:enumerate|iter)\(Data(?:Loader|Pipe)\)|\[pl\]\[profile\].*_(?:dataloader_)?next$"
        r"|(?i:data[_ ]?load(?:er|ing)?|(?:get|next|load|fetch)[_ ]?batch|load[_ ]?data)$",
        Role.OPTIMIZER: r"Optimizer\.step#",
        Role.ZERO_GRAD: r"Optimizer\.zero_grad#",
        Role.BACKWARD: r"autograd::engine::evaluate_function|torch::autograd::|torch\.distributed\.ddp\.reducer::"
        r"|\w+Backward\d*$",
        Role.COMPILING: r"(?:dynamo|entire_frame_compile|backend_compile)$|.*\(dynamo_timed\)$",
        Role.COMPILED_REGION: r"Torch-Compiled Region",
        Role.COMPILED_GRAPH: r"## Call CompiledFxGraph|CompiledFunction$",
        Role.COMPILED_WRAPPER: r"TorchDynamo Cache Lookup|Pregraph bytecode|AOTDispatcher Runtime Wrapper",
        Role.SERVER_PASS: r"execute_(?:\d+_)?context_\d|step\[[A-Z]+ bs=",
        Role.COLLECTIVE: r"(?:nccl|gloo|xccl|hccl|mpi|ucc):|c10d::|_c10d_functional::|record_param_comms$",
    }
)

_RUNTIME = _alternatives(
    {
        Role.GRAPH_LAUNCH: r".*GraphLaunch",
        Role.LAUNCH: r".*(?:Launch(?:Cooperative)?Kernel|KernelLaunch)|runFunction",
        Role.SYNC: r".*[sS]ynchronize|ur(?:QueueFinish|EventWait)",
        Role.STREAM_WAIT: r".*StreamWaitEvent",
        Role.COPY: r".*[mM]emcpy",
        Role.ALLOCATION: r"(?:cuda|hip)(?:Host)?(?:Malloc|Alloc|Free)|urUSM\w*(?:Alloc|Free)"
        r"|cuMem(?:Alloc|Free|Create|Map|Unmap|Release|SetAccess)",
        Role.LOADING: r".*(?:ModuleLoad|LibraryLoad|GraphInstantiate|Function Loading|Module Loading)"
        r"|Driver Compiler|JIT Cache",
        Role.QUEUE_FULL: r"Command Buffer Full",
        Role.CAPTURE_BEGIN: r".*BeginCapture",
        Role.CAPTURE_END: r".*EndCapture",
        Role.PROFILER: r"(?:Activity Buffer Request|Buffer Flush|Instrumentation|Resource)$",
    }
)

# Set on every call of a CUDA graph, although it is named like a phase of compiling.
_TIMED_BUT_STEADY = re.compile(r"CUDAGraphNode\.(?!record)|CachingAutotuner\.run|.*\.replay ")

_COLLECTIVE_KERNEL = re.compile(
    r"[nr]ccl(?:Dev|Sym)?Kernel|mscclKernel|^hcom_|oneccl|multimem_all_|(?:one|two)_shot_all_reduce"
    r"|cross_device_reduce|(?:dpsk::ep|deep_ep)::"
)
_ON_DEVICE_COPY = re.compile(r"DtoD|D2D|[AD]to[AD]|(?<!PtoP )\(Device -> Device\)")

# Operators that exist only when the tensors are on an accelerator.
ACCELERATOR_OPERATOR = re.compile(
    r"aten::_?(?:cudnn_(?!is_acceptable)|miopen_|mps_|record_stream|flash_attention_|efficient_attention_|scaled_mm$)"
    r"|aten::_scaled_dot_product_(?:flash|efficient|cudnn)_attention(?:_backward)?$"
    r"|aten::\w+_for_mps$|triton_(?:poi|red|per|tem)_|nccl:"
)
# Operators that exist only when the tensors are on the CPU.
CPU_OPERATOR = re.compile(r"aten::(?:mkldnn_|_slow_conv|thnn_conv|\w+_for_cpu)")
# The operators that make up a model, as opposed to those that set one up.
MODEL_OPERATOR = re.compile(
    r"aten::(?:embedding|linear|conv\w*|matmul|b?mm|addmm|\w+_norm|scaled_dot_product_attention|lstm|gru)$"
)

# What building one layer after another calls.
SETUP_OPERATOR = re.compile(r"aten::(?:empty|zeros|ones|uniform_|normal_|fill_|zero_|detach_?|lift_fresh|to)$|detach")
# The profiler strips site-packages from paths, so a library shows only by its name.
_LIBRARIES = """
    PIL accelerate aiter apex bitsandbytes click datasets deepspeed diffusers einops flash_attn flashinfer functorch
    hydra IPython ipykernel lightning lightning_fabric lightning_utilities megatron numpy pandas peft pytorch_lightning
    ray safetensors scipy sentence_transformers sglang sklearn sympy timm tokenizers torch torchaudio torchmetrics
    torchvision torchwhy tornado tqdm traitlets transformer_engine transformers triton triton_kernels trl typer
    typing_extensions vllm wandb xformers xfuser zmq
"""
_NOT_USERS = {*_LIBRARIES.split(), *sys.stdlib_module_names} - {"test", "profile", "code"}
_LIBRARY_FOLDERS = ("-packages/", "/lib/python", "torchinductor_", "torch_compile_cache", "/vllm/", "/sglang/")


@lru_cache(4096)
def is_library_file(file: str) -> bool:
    path = file.replace("\\", "/")
    return any(part in path for part in _LIBRARY_FOLDERS) or path.partition("/")[0].removesuffix(".py") in _NOT_USERS


def is_torch_operator(name: str) -> bool:
    return name.startswith(("aten::", "detach"))  # the second is autograd's, and has no namespace


def framework_roles(names: list[str]) -> bytes:
    """Of up to millions of names, of which few have any."""
    roles = bytearray([Role.PLAIN]) * len(names)
    for position in compress(count(), map(_FRAMEWORK.match, names)):
        roles[position] = framework_role(names[position])
    return bytes(roles)


def framework_role(name: str) -> Role:
    """The role of an operator or a label."""
    if not (match := _FRAMEWORK.match(name)):
        return Role.PLAIN
    role = Role[match.lastgroup or ""]
    return Role.COMPILED_WRAPPER if role is Role.COMPILING and _TIMED_BUT_STEADY.match(name) else role


def runtime_role(name: str) -> Role:
    """The role of a runtime call, or of an event of the tracing library."""
    match = _RUNTIME.match(name)
    return Role[match.lastgroup] if match and match.lastgroup else Role.PLAIN


def refine_work(work: Work, name: str) -> Work:
    """Tell collectives from other kernels, and copies that stay on the device from transfers."""
    if work is Work.KERNEL and _COLLECTIVE_KERNEL.search(name):
        return Work.COLLECTIVE
    if work is Work.TRANSFER and _ON_DEVICE_COPY.search(name):
        return Work.COPY
    return work
