import onnxruntime
import pandas as pd

session, patients = onnxruntime.InferenceSession("model.onnx"), pd.read_csv("outside.csv")
columns = {each.name: patients[each.name].to_numpy(float) for each in session.get_inputs()}
labels, probabilities = session.run(None, columns)
accuracy = (labels == patients["diagnosis"]).mean()
