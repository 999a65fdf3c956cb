"""Names as Kineto's source spells them."""

import pytest
from builder import Loop


@pytest.mark.parametrize(
    ("name", "is_compute"),
    [
        ("Memcpy DtoD (Device -> Device)", True),
        ("Memcpy HtoD (Pinned -> Device)", False),
        ("Memcpy PtoP (Device -> Device)", False),
    ],
)
def test_only_a_copy_within_one_device_is_compute(explain, name, is_compute):
    def step(job):
        job.run("aten::mm", 1000)
        job.run("aten::copy_", 9000, name, cat="gpu_memcpy")
        job.sync()

    assert explain(Loop().repeat(step)).ledger_ms["compute"] == pytest.approx(10 if is_compute else 1)


@pytest.mark.parametrize(("kernel_us", "room", "is_named"), [(500, 20, False), (150, 20, True), (150, 1000, False)])
def test_waiting_for_room_in_the_queue_does_not_cap_a_gain(explain, kernel_us, room, is_named):
    def step(job):
        for _ in range(5 * room):
            blocked = max(0, job.idle_from - job.now - room * kernel_us)
            start, job.now = job.now, job.now + 10 + blocked
            begins = max(job.now, job.idle_from)
            job.idle_from = begins + kernel_us
            job.op("aten::mm", start, job.now).launch(start + 5, job.now, (begins, job.idle_from, "ampere_sgemm_64x64"))
            if blocked and is_named:
                job.add("overhead", "Command Buffer Full", start + 6, job.now - 1)

    result = explain(Loop().repeat(step, 6))
    assert [finding.rule for finding in result.findings if finding.gain_ms > result.step_ms / 2] == ["float32-matmul"]
