import pandas as pd

import evo

model = evo.load_model("runs/pairs")
drawn = model.sample(pd.DataFrame({"condition": ["a+c"]}), 100, seed=0)
print(model.log_prob(drawn).mean(), model.edge_probabilities().round(2))
