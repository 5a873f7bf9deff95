from sklearn.datasets import load_breast_cancer

data = load_breast_cancer(as_frame=True)
table = data.data.iloc[:, :10].assign(diagnosis=data.target_names[data.target]).sample(frac=1, random_state=0)
table[100:].to_csv("patients.csv", index=False)
table[:100].to_csv("outside.csv", index=False)
