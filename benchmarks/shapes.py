"""Made-up traces in the profiler's own layout, which are extreme in one way each. `count` is about their events."""

import inputs

_EVENT = """  {
    "ph": "X", "cat": "%s", "name": "%s", "pid": %d, "tid": %d,
    "ts": %d.250, "dur": %d.500,
    "args": {
      "External id": %d, %s
    }
  }"""
_FIRST_US = 4_458_676_000_000
_SHAPES = ', "Input Dims": [[%d, 64], [64, 64]], "Input type": ["float", "float"]'


def event(category, name, start, length, process, thread, args):
    return _EVENT % (category, name, process, thread, _FIRST_US + start, length, start, args)


def host(category, name, start, length, thread=1, args=""):
    return event(category, name, start, length, 100, thread, f'"Record function id": 0, "Ev Idx": {start}{args}')


def launch(n, operator="aten::mm", kernel="gemm", thread=1, stream=7, args=""):
    """Three events, which fill the `n`th 100 microseconds."""
    link = f'"correlation": {n + 1}'
    yield host("cpu_op", operator, 100 * n + 5, 30, thread, args)
    yield event("cuda_runtime", "cudaLaunchKernel", 100 * n + 20, 10, 100, thread, f'"cbid": 211, {link}')
    yield event("kernel", kernel, 100 * n + 35, 40, 0, stream, f'"device": 0, "stream": {stream}, {link}')


def launches(**varied):
    def events(count):
        for n in range(count // 3):
            yield from launch(n, **{key: value(n) for key, value in varied.items()})

    return events


def labels(count):
    for n in range(count):
        yield host("user_annotation", f"request {n}", 100 * n, 90)
        if n % 10 == 0:
            yield host("cpu_op", "aten::mm", 100 * n + 4, 80)


def frames(count):
    for n in range(count):
        yield host("python_function", f"model_{n % 100}.py({n}): layer_{n}", 100 * n, 90)
        if n % 10 == 0:
            yield host("cpu_op", "aten::mm", 100 * n + 4, 80)


def steps(stride):
    def events(count):
        for n in range(count // 4):
            yield host("user_annotation", f"ProfilerStep#{n * stride}", 100 * n, 99)
            yield from launch(n)

    return events


def nested(count):
    for n in range(count):
        yield host("cpu_op", "aten::mm" if n % 2 else "aten::linear", 20 * n, 40 * (count - n))


def backward_threads(count):
    for n in range(count // 2):
        node = f', "Sequence number": {n}, "Fwd thread id": '
        yield host("cpu_op", "aten::mm", 100 * n, 30, 1 + n // 100, node + "0")
        yield host("cpu_op", "MmBackward0", 100 * n + 50, 30, 10**6 + n // 100, node + str(1 + n // 100))


SHAPES = {
    "labels with distinct names": labels,
    "operators with distinct names": launches(operator="custom::op_{}".format),
    "kernels with distinct names": launches(kernel="triton_poi_fused_add_{}".format),
    "frames with distinct names": frames,
    "distinct shapes": launches(args=lambda n: _SHAPES % (n + 1)),
    "tiny steps": steps(1),
    "tiny steps, every other one recorded": steps(2),
    "a thread for every 100 launches": launches(thread=lambda n: 1 + n // 100),
    "a backward thread for every 100 nodes": backward_threads,
    "a stream for every 100 launches": launches(stream=lambda n: 1 + n // 100),
    "one chain of nested calls": nested,
}


def written(shape, count):
    path = inputs.WORK / "shapes" / f"{shape.replace(' ', '-').replace(',', '')}-{count}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        (partial := path.with_suffix(".part")).write_text('{"traceEvents": [' + ",\n".join(SHAPES[shape](count)) + "]}")
        partial.rename(path)
    return path
