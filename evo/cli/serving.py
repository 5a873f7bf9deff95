"""The commands of the service: serve and submit."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Exit, Option

from evo.cli import options
from evo.cli.options import given

PORT = 8000


def serve(
    runs: Annotated[str, Option(metavar="DIR", help="The folder that holds the runs' folders.")],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = PORT,
    host: Annotated[str, Option(metavar="IP", help="The interface to listen on.")] = "127.0.0.1",
    address: Annotated[
        str | None,
        Option(metavar="ADDR", help="A Ray head's HOST:PORT or dashboard URL; by default a private Ray."),
    ] = None,
) -> None:
    """Serve a web page and an API that run searches. The token is EVO_TOKEN, or a new one."""
    from evo.cli.endings import plain_endings
    from evo.cli.terminal import show

    with plain_endings(), suppress(KeyboardInterrupt):  # the usual way to end
        _require("fastapi", "uvicorn", "httpx", "psutil", *([] if address else ["aiohttp_cors"]))
        from evo.service import server

        server.serve(runs, host, port, address, show)


def _new(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="A new run")


def _old(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="An earlier run")


def submit(
    source: Annotated[
        str | None,
        Argument(metavar="[DATA|CONFIG.yaml]", help="A table, sklearn:NAME, or a run's or sweep's config."),
    ] = None,
    url: Annotated[
        str, Option("--url", metavar="URL", envvar="EVO_URL", help="The service.")
    ] = f"http://127.0.0.1:{PORT}",
    follow: Annotated[bool, Option("--follow", help="Show progress until the run ends.")] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Follow, then download the model, results and report.")
    ] = None,
    assignments: options.Assignments = None,
    name: Annotated[str | None, _new("TEXT", "By default the file's name.")] = None,
    target: Annotated[list[str] | None, _new("COL", "The column to predict; repeatable.")] = None,
    no_target: Annotated[bool, _new(None, "Only learn to fill missing values.", "--no-target")] = False,
    drop: Annotated[list[str] | None, _new("COL", "A column to leave out; repeatable.")] = None,
    data: Annotated[str | None, _new("PATH", "The table for a config, or the folder for a sweep.")] = None,
    encoding: options.Encoding = None,
    family: Annotated[
        str | None, _new("NAME", "causal (the default), interventions, carving or crf.")
    ] = None,
    preset: Annotated[str | None, _new("default|shallow|paper", "The protocol.")] = None,
    effort: Annotated[float | None, _new("X", "Multiplies the work.")] = None,
    seed: Annotated[int | None, _new("N", "The same seed gives the same answer.")] = None,
    population: Annotated[int | None, _new("N", "Genomes per generation.")] = None,
    generations: options.Generations = None,
    time_budget: options.TimeBudget = None,
    patience: options.Patience = None,
    list_runs: Annotated[bool, _old(None, "List the service's runs.", "--list")] = False,
    run_id: Annotated[str | None, _old("ID", "The run to show, follow or act on.", "--run")] = None,
    stop: Annotated[bool, _old(None, "Stop it.", "--stop")] = False,
    resume: Annotated[bool, _old(None, "Resume it, or extend it to --generations.", "--resume")] = False,
    log: Annotated[bool, _old(None, "Print its log.", "--log")] = False,
    predict: Annotated[Path | None, _old("DATA", "Print its predictions for this table.")] = None,
    impute: Annotated[Path | None, _old("DATA", "Print this table with its missing values filled.")] = None,
) -> None:
    """Start a run or a sweep on a service and print its id, or act on an earlier one. Needs EVO_TOKEN."""
    from evo.cli.endings import plain_endings
    from evo.cli.terminal import say, show
    from evo.config.documents import from_assignments, merged
    from evo_core.errors import UserError

    def way_on() -> str:
        return f"The run goes on. To follow it: evo submit --url {url} --run {run_id} --follow" * bool(run_id)

    with plain_endings(way_on):
        _require("httpx")
        from evo.cli import submitting
        from evo.cli.outputs import check_out
        from evo.service.client import Client
        from evo.service.schemas import FileName

        if (source is not None) + (run_id is not None) + list_runs != 1:
            raise UserError("Give one of: a table or config to start, --run ID, or --list.")
        if sum(map(bool, (stop, resume, log, predict, impute))) > (run_id is not None):
            raise UserError("Give one of --stop, --resume, --log, --predict and --impute, and with --run ID.")
        settings = merged(from_assignments(assignments or []), given(data=given(encoding=encoding)))
        goal = given(target=target or (() if no_target else None), task="completion" if no_target else None)
        stop_rules = given(generations=None if resume else generations, time_budget=time_budget)
        search = stop_rules | given(effort=effort, population=population, patience=patience)
        flags = given(family=family, preset=preset, seed=seed, data=goal | given(drop=drop), search=search)
        table = predict or impute
        if source is None and (flags or name or data or (settings and not table)):
            raise UserError(
                "Those settings are for a new run. Only --resume --generations changes an old one."
            )

        for file in get_args(FileName) if out else ():
            check_out(out and out / file, source, data)

        client = Client(url)
        if source is not None:
            config = submitting.compose(client, source, data, settings, flags)
            show(run_id := client.start(name or Path(source).name, config)["id"])
        if run_id is None:
            return submitting.show_runs(client)
        if log:
            return submitting.show_log(client, run_id)
        if table:
            return submitting.apply(
                client, run_id, "predictions" if predict else "imputations", table, settings
            )
        if stop or resume:
            client.post(run_id, "stop" if stop else "resume", **given(generations=generations))
        run = client.get(run_id).json()
        if follow or out:
            run = submitting.follow(client, run_id)
        (show if source is None else say)(submitting.summary(run))
        if out and run["state"] != "failed":
            submitting.download(client, run, out)
        if (follow or out) and run["state"] != "finished" and not stop:
            raise Exit(1)
        return None


def _require(*modules: str) -> None:
    from evo_core.errors import UserError

    if missing := [module for module in modules if find_spec(module) is None]:
        raise UserError(
            f"This command needs evo's extra `service`, and {missing[0]} is missing. "
            "In evo's folder, run: pip install '.[service]'"
        )
