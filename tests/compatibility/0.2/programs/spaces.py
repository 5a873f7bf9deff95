from typing import Annotated, Literal

from pydantic import BaseModel, Field, model_validator

import evo


class Layer(BaseModel):
    width: Annotated[int, Field(ge=8, le=512), evo.Log]
    activation: Literal["relu", "tanh"]


class Network(BaseModel):
    layers: list[Layer] = Field(min_length=1, max_length=4)
    dropout: float | None = Field(ge=0, le=0.5)

    @model_validator(mode="after")
    def is_small(self):
        if sum(layer.width for layer in self.layers) > 600:
            raise ValueError("too wide")
        return self


result = evo.minimize(lambda network: abs(network.layers[0].width - 100), Network, evaluations=36)
