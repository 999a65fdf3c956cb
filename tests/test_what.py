import pytest
from support import GPU_FIXTURES

import torchwhy


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ampere_bf16_s16816gemm_bf16_128x256_ldg8_f2f_stages_64x3_tn", ["cuBLAS", "Ampere", "bfloat16", "128x256", "3 stages", "A transposed, B as stored", "yes"]),
        ("cutlass_80_wmma_tensorop_bf16_s161616gemm_bf16_32x32_32x1_tn_align8", ["CUTLASS", "sm80", "32x32", "8 elements"]),
        ("ampere_sgemm_128x64_nn", ["float32", "Tensor cores no"]),
        ("cutlass_80_tensorop_s1688gemm_256x64_16x4_nn_align4", ["TF32"]),
        ("nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT", ["cuBLAS", "Hopper", "bfloat16", "256x128"]),
        ("sm90_xmma_wgrad_indexed_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc_nhwc_tilesize128x128x32", ["cuDNN", "weights", "NHWC", "128x128x32"]),
        ("cudnn_generated_fort_native_sdpa_sm80_flash_fprop_wmma_f16_knob_6_128x64x64", ["cuDNN", "attention", "not a measurement"]),
        ("triton_poi_fused__unsafe_view_gelu_mul_0", ["Triton", "Elementwise", "gelu mul"]),
        ("triton_per_fused_sum_1", ["persistent"]),
        ("void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, cutlass::bfloat16_t> >(Params)", ["FlashAttention", "by design", "forward"]),
        ("fmha_cutlassF_bf16_aligned_64x64_rf_sm80", ["Memory-efficient", "64x64"]),
        ("_geglu_tanh_forward_kernel", ["no guards"]),
        ("Cijk_Alik_Bljk_BBS_BH_MT320x224x64_MI16x16x1_SN_ISA942_WG32", ["Tensile", "bfloat16", "320x224x64", "gfx942", "A transposed"]),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)", ["NCCL", "AllReduce", "RING, protocol LL"]),
        ("aten::as_strided", ["no kernel"]),
        ("aten::_safe_softmax", ["NaN"]),
        ("Activity Buffer Request", ["host memory", "not your"]),
        ("cudaDeviceSynchronize", ["closing"]),
        ("cudaOccupancyMaxActiveBlocksPerMultiprocessor", ["heavy"]),
        ("Memcpy DtoD (Device -> Device)", ["bias"]),
        ("## Call CompiledFxGraph abc ##", ["reused"]),
        ("Torch-Compiled Region: 0/1", ["recompile"]),
        ("overhead", ["small-operators"]),
        ("Self time", ["syncs"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_name_in_plain_words(name, words):
    text = " ".join(str(torchwhy.what(name)).split())
    assert [word for word in words if word not in text] == []


def test_every_kernel_that_a_table_shows_is_known_by_its_short_name_too():
    for path in GPU_FIXTURES.glob("compute_*.json.gz"):
        table = torchwhy.table(path, by="kernel")
        for name in table.columns["name"]:
            entry = torchwhy.what(name)
            assert "does not know" not in entry.summary
            assert len(entry.name) < 140 and torchwhy.what(entry.name).summary
        assert "at::native" not in str(table)


def test_the_command_lists_the_findings_and_suggests_one(cli):
    assert "dataloader-wait" in cli("what").stdout
    done = cli("what", "dataloader-weight")
    assert (done.returncode, "Did you mean dataloader-wait" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("typed", "name"), [("addmm", "aten::addmm"), ("Self CPU", "self time"), ("prefill", "prefill")]
)
def test_names_as_people_type_them(typed, name):
    assert torchwhy.what(typed).name == name
