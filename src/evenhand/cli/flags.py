"""Arguments and flags that several commands share."""

from typing import Annotated

from typer import Option

Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[
    str, Option(metavar="NAME", help="fp32, bf16, or auto: train in bf16 where it is native.")
]
Epochs = Annotated[
    int | None, Option(metavar="N", help="Epochs of the main stage. The rest scales with it.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting, like method.mu=1.5. Repeatable."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Check and print the plan; train nothing.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
