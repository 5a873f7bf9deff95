"""The routes under /api. Their docstrings are the OpenAPI description."""

from fastapi import APIRouter

from evo.service.routes import data, models, runs

router = APIRouter()
for module in (runs, models, data):
    router.include_router(module.router)
