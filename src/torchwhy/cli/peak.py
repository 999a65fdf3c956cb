import click

from torchwhy.cli import output


@click.command()
def peak() -> None:
    """Measure this machine's peak rates, for --peak-tflops and --peak-bandwidth. Needs torch."""
    from torchwhy.api.peak import measure_peak

    measured = measure_peak()
    rates = [f"  {dtype:<10}--peak-tflops {tflops:.3g}" for dtype, tflops in measured.tflops.items()]
    output.show(
        "\n".join(
            [f"Measured on {measured.device}:", *rates, f"  {'memory':<10}--peak-bandwidth {measured.bandwidth:.0f}"]
        )
    )
