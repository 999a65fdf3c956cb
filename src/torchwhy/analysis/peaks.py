"""What devices can do at best. Dense rates, without sparsity. docs/efficiency.md names the source of each row."""

import re

import msgspec


class Peak(msgspec.Struct, frozen=True):
    """Rates in TFLOP/s, and memory bandwidth in GB/s. None where there is no figure."""

    float64: float | None = None
    float32: float | None = None
    tf32: float | None = None
    half: float | None = None
    bandwidth: float | None = None

    def overridden(self, tflops: float | None, bandwidth: float | None) -> "Peak":
        rates = Peak(tflops, tflops, tflops, tflops) if tflops else self
        return msgspec.structs.replace(rates, bandwidth=bandwidth or self.bandwidth)

    def tflops(self, dtype: str, on_tensor_cores: bool) -> float | None:
        if dtype == "float":
            return (self.tf32 if on_tensor_cores else None) or self.float32
        return {"double": self.float64, "c10::BFloat16": self.half, "c10::Half": self.half}.get(dtype)


# The first match wins. A name that could be several parts, such as plain "A100", gets no bandwidth.
PEAKS = {
    r"\bB200\b": Peak(None, None, None, 2250, 8000),
    r"\bH200$": Peak(67, 67, 495, 989, 4800),
    r"\bH100 PCIe": Peak(51, 51.2, 378, 756, 2000),
    r"\bH100 80GB HBM3$|\bH100 SXM": Peak(67, 67, 495, 989, 3350),
    r"\bA100-SXM4-80GB$": Peak(19.5, 19.5, 156, 312, 2039),
    r"\bA100 80GB PCIe$": Peak(19.5, 19.5, 156, 312, 1940),
    r"\bA100-\w+-40GB$": Peak(19.5, 19.5, 156, 312, 1550),
    r"\bA100\b(?!.*MIG)": Peak(19.5, 19.5, 156, 312),
    r"\bA40$": Peak(None, 37.4, 74.8, 149.7, 696),
    r"\bA10$": Peak(None, 31.2, 62.5, 125, 600),
    r"\bL40S$": Peak(None, 91.6, 183, 362, 864),
    r"\bL4$": Peak(None, 30.3, 60, 121),
    r"\bT4$": Peak(None, 8.1, None, 65),
    r"\bV100-PCIE": Peak(7, 14, None, 112, 900),
    r"\bV100-(?:SXM2|DGXS)": Peak(7.8, 15.7, None, 125, 900),
    r"\bRTX 4090$": Peak(None, 82.6, 82.6),
    r"\bRTX 3090$": Peak(None, 35.6, 35.6),
    r"\bRTX A6000$": Peak(None, 38.7, 77.4),
    r"\bMI350X": Peak(72.1, 144.2, None, 2309.6, 8000),
    r"\bMI300X": Peak(163.4, 163.4, 653.7, 1307.4, 5300),
    r"\bMI300A": Peak(122.6, 122.6, 490.3, 980.6, 5300),
    r"\bMI210": Peak(45.3, 45.3, None, 181, 1600),
}


def peak_of(device_name: str) -> Peak:
    return next((peak for pattern, peak in PEAKS.items() if re.search(pattern, device_name)), Peak())
