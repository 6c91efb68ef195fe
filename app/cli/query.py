"""`facetry query`."""

from collections.abc import Sequence
from pathlib import Path

import typer

from app.cli.backend import open_model
from app.cli.terminal import note, output
from facetry.files import replacing
from facetry.parameters import Json


def print_answers(ref: str, query: str, paths: Sequence[Path], keywords: Json, url: str | None, as_json: bool) -> None:
    with open_model(ref, url) as model:
        reply = model.reply(query, paths, **keywords)
    for warning in reply["warnings"]:
        note(warning)
    rows = ({key: value for key, value in result.items() if key != "index"} for result in reply["results"])
    output(reply | {"model": model.id or ref}, as_json, rows)


def save_answer(ref: str, query: str, paths: Sequence[Path], keywords: Json, url: str | None, out: Path) -> None:
    if (suffix := out.suffix.lower()) not in (".png", ".npy"):
        raise typer.BadParameter("give a .png for the picture, or an .npy for the array.", param_hint="--out")
    with open_model(ref, url) as model, replacing(out) as file:
        if suffix == ".png":
            model.query_picture(query, paths, **keywords).save(file, "PNG")
        else:
            import numpy as np

            np.save(file, model.query_array(query, paths, **keywords), allow_pickle=False)
