"""Getting data in."""

from fastapi import APIRouter
from pydantic import JsonValue

from evo.service import columns
from evo.service.admission import admit_run
from evo.service.routes.common import TAKES_FILE, AllUploads, Received
from evo.service.schemas import Columns, Preview, Upload

router = APIRouter()


@router.post("/uploads", status_code=201, openapi_extra=TAKES_FILE)
def upload_table(table: Received, uploads: AllUploads) -> Upload:
    """Store the table, `.npz` file or zip of images in the body, for configs to name."""
    return Upload(source=uploads.keep(table))


@router.post("/columns")
def understand_columns(data: dict[str, JsonValue], uploads: AllUploads, family: str = "causal") -> Columns:
    """How a run of this family would read a table. The body is a config's `data` section."""
    return columns.explain_columns(admit_run({"family": family, "data": data}, uploads.folder))


@router.post("/preview")
def preview_data(config: dict[str, JsonValue], uploads: AllUploads) -> Preview:
    """The same for a run's config that is still being written. An open question comes with the columns."""
    return columns.preview(config, uploads.folder)
