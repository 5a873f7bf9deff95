from pydantic import BaseModel, Field
import evo


class Point(BaseModel):
    x: float = Field(ge=-10, le=10)
    y: float = Field(ge=-10, le=10)


result = evo.minimize(lambda p: (p.x - 2) ** 2 + (p.y + 3) ** 2, Point, evaluations=120)
result.best.genome, result.best.fitness, result.trials
