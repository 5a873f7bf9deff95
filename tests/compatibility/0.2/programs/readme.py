import evo, pydantic


class Point(pydantic.BaseModel):
    x: float = pydantic.Field(ge=-10, le=10)


print(evo.minimize(lambda point: (point.x - 2) ** 2, Point, evaluations=60).best.genome)
