"""Minimise a function: python examples/function.py"""

from pydantic import BaseModel, Field

import evo


class Point(BaseModel):
    x: float = Field(ge=-10, le=10)
    y: float = Field(ge=-10, le=10)


result = evo.minimize(lambda point: (point.x - 2) ** 2 + (point.y + 3) ** 2, Point, evaluations=120)
print(result.best.genome, result.best.fitness)
