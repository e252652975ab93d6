"""Where and how exactly the arithmetic is done."""

from typing import Literal

from evenhand.config.settings import Settings


class Runtime(Settings):
    """`precision="auto"` trains in bf16 where the hardware has it, and predicts in fp32."""

    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
