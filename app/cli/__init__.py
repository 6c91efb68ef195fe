"""The `facetry` command. Each command imports what it alone needs, so that all of them start quickly."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.local import exec_supervisor
from facetry.errors import FacetryError
from facetry.parameters import LabelFormat

_GC_ALLOCATIONS = 500_000

cli = typer.Typer(help="Learn small, readable models from images.", add_completion=False, rich_markup_mode="markdown")

Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH", exists=True, help="Folders, images, video, archives, arrays, labels.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", "-s", metavar="NAME=VALUE", help="A parameter, as JSON or plain text. Repeat it for more."),
]
Axes = Annotated[str | None, typer.Option(help="The order of the axes of an array, table or TIFF, such as yxn.")]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Whether a table's first row is a header.")]
ModelRef = Annotated[str, typer.Argument(metavar="MODEL", help="A name, an id, an .npz file, or a run's FOLDER/.")]
ModelUrl = Annotated[str | None, typer.Option(help="Default: http://127.0.0.1:8000 or, for a model's file, none.")]
Most = Annotated[int, typer.Option("--limit", min=0, help="How many to list. 0 lists all.")]
Variable = Annotated[str | None, typer.Option(help="The array or sheet to take from a file that holds several.")]
Shape = Annotated[str | None, typer.Option(metavar="H,W", help="The image whose pixels a matrix holds.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as when the output is piped.")]


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs FACETRY_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    data_dir: Annotated[Path | None, typer.Option(help="Default: FACETRY_DATA_DIR, or your data folder.")] = None,
    workers: Annotated[int, typer.Option(min=0, help="Jobs that run at once. Each may use every core.")] = 2,
    api_processes: Annotated[int, typer.Option(min=1, help="For many small queries, give one for each core.")] = 1,
    demo: Annotated[bool, typer.Option("--demo", help="Fit a model to drawn samples, and print its address.")] = False,
) -> None:
    """Run the API, its workers and, unless FACETRY_REDIS_URL is set, a private Redis."""
    _require_posix()
    if demo and not workers:
        raise typer.BadParameter("--demo needs a worker.")
    exec_supervisor(
        {"FACETRY_DATA_DIR": str(data_dir)} if data_dir else {},
        workers=workers,
        host=host,
        port=port,
        demo=demo,
        api_processes=api_processes,
    )


@cli.command()
def worker() -> None:
    """Run one more worker, on any host that reaches FACETRY_REDIS_URL and the service's blob store."""
    _require_posix()
    exec_supervisor({}, workers=1)


@cli.command()
def run(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="One of those that `facetry kinds` lists.")],
    paths: Paths,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="A new folder, or an earlier run's.")],
    settings: Settings = None,
    url: Annotated[str | None, typer.Option(help="A running service. Default: none; the fit runs here.")] = None,
    axes: Axes = None,
    header: Header = None,
    variable: Variable = None,
    shape: Shape = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model to files, and save it with its figures and arrays.

    Example: `facetry run archetypes faces/ --set rank=8 --set features.color=gray --out result`
    """
    from app.cli.run import run_job

    reading = {"axes": axes, "header": header, "variable": variable, "shape": shape}
    run_job(kind, paths, settings or [], reading, url, out, as_json)


@cli.command()
def query(
    model: ModelRef,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="One of the model's, such as encode or detect.")],
    paths: Paths,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Save it instead: as a .png, or as an .npy.")
    ] = None,
    url: ModelUrl = None,
    axes: Axes = None,
    header: Header = None,
    variable: Variable = None,
    shape: Shape = None,
    as_json: AsJson = False,
) -> None:
    """Print a model's answer for each image, row or clip.

    Example: `facetry query result/model.npz similar new.jpg --set limit=3`
    """
    from app.cli.parameters import assignments
    from app.cli.query import print_answers, save_answer

    reading = {"axes": axes, "header": header, "variable": variable, "shape": shape}
    keywords = reading | assignments(settings or [], ["query"])
    if out:
        save_answer(model, query, paths, keywords, url, out)
    else:
        print_answers(model, query, paths, keywords, url, as_json)


@cli.command()
def items(
    model: ModelRef,
    by: Annotated[str | None, typer.Option(help="residual (oddest first, the default), label or coverage.")] = None,
    component: Annotated[int | None, typer.Option(min=0, help="Rank by membership of this component.")] = None,
    limit: Most = 25,
    url: ModelUrl = None,
    as_json: AsJson = False,
) -> None:
    """List a model's training items: the oddest, the most doubtful labels, or what to label first.

    Example: `facetry items result/model.npz --by label`
    """
    from app.cli.lists import list_items

    list_items(model, by, component, limit, url, as_json)


@cli.command()
def duplicates(model: ModelRef, limit: Most = 0, url: ModelUrl = None, as_json: AsJson = False) -> None:
    """List the groups of near duplicates in a model's dataset, closest first."""
    from app.cli.lists import list_duplicates

    list_duplicates(model, limit, url, as_json)


@cli.command()
def export(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE", help="Paths, or a service's dataset or job by id.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="A zip, or a job's .json or .csv.")],
    format: Annotated[LabelFormat, typer.Option()] = "csv",
    url: Annotated[str | None, typer.Option(help="Default: http://127.0.0.1:8000 or, for paths, none.")] = None,
    axes: Axes = None,
    header: Header = None,
    variable: Variable = None,
    shape: Shape = None,
) -> None:
    """Save files with their labels, or an `apply` job's detections, as COCO, YOLO or CSV.

    Example: `facetry export photos/ labels.xml --format yolo --out photos.zip`
    """
    from app.cli.export import run_export

    run_export(sources, out, format, {"axes": axes, "header": header, "variable": variable, "shape": shape}, url)


@cli.command()
def weights() -> None:
    """Download the network's weights ahead of need, into FACETRY_WEIGHTS_DIR or your cache, and print their folder."""
    import numpy as np

    from facetry.display import progress_bar
    from facetry.weights import fetch, network, verified

    with progress_bar("Downloading") as show:
        path = fetch(lambda fraction, stage, loss=None: show(fraction, stage))
    verified(path)
    network().vector(np.zeros((1, 1)))  # Builds the graph, so that the first job need not.
    print(path.parent)


@cli.command()
def kinds(
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="Show this kind's parameters.")] = None,
    url: Annotated[str | None, typer.Option(help="A running service. Default: this release's kinds.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the kinds of job, or the parameters that `run --set` takes for one."""
    from app.cli.parameters import describe

    describe(kind, url, as_json)


def main() -> None:
    """Exits with 0, with 1 if the work failed, with 2 if the command is wrong, or with 128 and a signal's number."""
    # A short command would spend a fifth of its time collecting what its imports made, which lives until it ends.
    gc.set_threshold(_GC_ALLOCATIONS)
    atexit.register(gc.freeze)
    try:
        sys.exit(cli(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        _fail(_usage_message(error), error.exit_code)
    except FacetryError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)


def _require_posix() -> None:
    if os.name != "posix":
        raise FacetryError("The service does not run on Windows. Use WSL or the container; `run` needs no service.")


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message()
    if message.startswith("No such option") and sys.argv[1] in ("run", "query"):
        return f"{message}. A parameter is given as --set NAME=VALUE. See --help."
    return f"{message}{'' if message.endswith(('.', '?')) else '.'} See --help."


def _fail(message: str, code: int) -> None:
    from app.cli.terminal import note

    note(message)
    sys.exit(code)
