import evo

config = evo.RunConfig(data={"source": "sklearn:wine"}, search={"generations": 3})
result = evo.run(config, "runs/wine")  # or evo.run(config, "runs/wine", data=frame)
print(result.test, evo.status("runs/wine").state)

evo.resume("runs/wine", generations=5, backend="local")
model = evo.load_model("runs/wine")
predictions = model.predict("sklearn:wine")  # a DataFrame, a path or a named source
