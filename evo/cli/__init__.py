"""The `evo` command. Results go to stdout and progress to stderr.

Each command imports what it needs when it runs, so that `--help` and `status` answer at once.
"""

import typer

from evo.cli import assessing, exporting, searching, serving, sweeping, trials, using

app = typer.Typer(
    help="Evolve causal neural networks on a Ray cluster.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    searching.run,
    searching.resume,
    using.status,
    trials.trials,
    assessing.evaluate,
    assessing.explain,
    assessing.drift,
    assessing.refit,
    using.predict,
    using.impute,
    exporting.export,
    sweeping.sweep,
    using.report,
    serving.serve,
    serving.submit,
):
    app.command()(command)


def main() -> None:
    app(prog_name="evo")
