"""What `torchwhy run` reports for distilgpt2, as ratios to a plain timer in runs before and after it.

python benchmarks/generation.py [--rounds N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import TORCHWHY, heading, row

import torchwhy

JOB = """
import statistics, sys, time, torch, transformers
device = "cuda" if torch.cuda.is_available() else "cpu"
model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(device).eval()
prompt = torch.randint(5000, (1, 64), generator=torch.manual_seed(0)).to(device)
def seconds(tokens):
    start = time.perf_counter()
    model.generate(prompt, min_new_tokens=tokens, max_new_tokens=tokens, pad_token_id=0, use_cache="cache" in sys.argv)
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start
seconds(4)
rate = 24 / statistics.median(seconds(24) for _ in range(6))
if "plain" in sys.argv:
    print(1000 * statistics.median(seconds(1) for _ in range(9)), rate)
"""


def plain(job, *arguments):
    done = subprocess.run([sys.executable, job, "plain", *arguments], check=True, capture_output=True, text=True)
    return [float(figure) for figure in done.stdout.split()]


def recorded(job, folder, *arguments):
    subprocess.run([TORCHWHY, "run", "-o", folder, job, *arguments], check=True, capture_output=True)
    return torchwhy.explain(folder)


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as work:
        (job := Path(work, "job.py")).write_text(JOB)
        timers, reports = [plain(job, "cache")], []
        for number in range(rounds):
            reports.append(recorded(job, Path(work, str(number)), "cache").generation)
            timers.append(plain(job, "cache"))
        without_cache, (_, slow_rate) = recorded(job, Path(work, "without")), plain(job)
    heading("Figure", "Plain timer", "Reported", "Plain again")
    for column, (title, key) in enumerate([("First token, ms", "first_token_ms"), ("Tokens/s", "tokens_per_s")]):
        true = [timer[column] for timer in timers]
        reported = [2 * getattr(report, key) / (true[n] + true[n + 1]) for n, report in enumerate(reports)]
        again = [true[n + 1] / true[n] for n in range(rounds)]
        row(title, f"{statistics.median(true):.1f}", spread(reported), spread(again))
    top, step_ms = without_cache.findings[0], without_cache.step_ms
    low, high = (gain / step_ms for gain in top.gain_range_ms)
    measured = 1 - slow_rate / statistics.median(timer[1] for timer in timers)
    predicted = f"{top.gain_ms / step_ms:.0%} ({low:.0%} to {high:.0%})"
    print(f"\nWithout the cache: {top.rule}, predicted {predicted}, measured {measured:.0%}.")


if __name__ == "__main__":
    main()
