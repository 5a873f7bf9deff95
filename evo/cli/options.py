"""Options that several commands share."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

Folder = Annotated[str, Argument(metavar="DIR", help="A run's folder.", show_default=False)]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting, such as data.decimal=,")
]
AsJson = Annotated[bool, Option("--json", help="For programs.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The file's text encoding, if not UTF-8.")]

Generations = Annotated[
    int | None, Option(metavar="N", help="Stop at this generation.", rich_help_panel="Search")
]
TimeBudget = Annotated[
    str | None,
    Option(metavar="10m", help="Spend this time, final fit included; or `none`.", rich_help_panel="Search"),
]
Catch = Annotated[
    list[str] | None,
    Option(
        metavar="ERROR", help="An exception that only fails a trial; repeatable.", rich_help_panel="Search"
    ),
]
AllowChanges = Annotated[
    bool, Option("--allow-changes", help="Go on although your own family's code has changed.")
]
Patience = Annotated[
    int | None,
    Option(metavar="N", help="Stop after N generations with no new best.", rich_help_panel="Search"),
]

Backend = Annotated[
    Literal["ray", "local"] | None,
    Option(help="Ray actors (the default), or this process.", rich_help_panel="Execution"),
]
Workers = Annotated[
    int | None, Option(metavar="N", help="Actors; by default one per CPU.", rich_help_panel="Execution")
]
Address = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="Join this cluster, not a private Ray.", rich_help_panel="Execution"),
]


def given(**options: Any) -> dict[str, Any]:
    """Return those of the `options` that the user set."""
    return {name: value for name, value in options.items() if value not in (None, [], {})}
