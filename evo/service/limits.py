"""What the service accepts. The `evo` command on one's own machine allows far more."""

from evo_core.errors import UserError

MB = 1_000_000
UPLOAD_BYTES = 100 * MB
ALL_UPLOADS_BYTES = 2_000 * MB
UPLOAD_HOURS = 24  # then an upload may be cleared away; a run keeps its own copy
DELETED_DAYS = 7  # for which a deleted run can be restored
UNPACKED_IMAGE_BYTES = 500 * MB
IMAGES = 2_000  # in a zip, which may hold as many masks again
EXPLAINED_ROWS = 200
COMPARED_RUNS = 12
JSON_BYTES = 1 * MB
TABLE_CELLS = 20_000_000
SWEEP_CELLS = 2_000
SWEEP_DATASETS = 50
GENOMES = 5_000_000  # population × generations, over all cells
ACTIVE_RUNS = 16
SECONDS = 86_400  # of a time budget that is a run's only limit
SETTINGS = {
    "search.effort": 100,
    "search.population": 1_000,
    "search.generations": 10_000,
    "model.epochs": 10_000,
    "model.restarts": 100,
    "model.steps": 100_000,
    "model.pretraining_steps": 100_000,
    "model.width": 2_048,
    "execution.workers": 1_000,
    "execution.keep_checkpoints": 100,
}


class RefusedError(UserError):
    """A user's mistake with an HTTP status of its own. Any other is a 422."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_limit(what: str, count: float, limit: int) -> None:
    if count > limit:
        raise UserError(f"{what} is {count:,}; the service's limit is {limit:,}.")


def in_words() -> str:
    settings = ", ".join(f"`{key}` {most:,}" for key, most in SETTINGS.items())
    return (
        f"Limits: {UPLOAD_BYTES // MB} MB and {TABLE_CELLS:,} cells in a table; {IMAGES:,} images in a zip; "
        f"{SWEEP_DATASETS} data sets and {SWEEP_CELLS:,} cells in a sweep; {GENOMES:,} genomes in a run or "
        f"sweep; {ACTIVE_RUNS} runs at once; {settings}."
    )
