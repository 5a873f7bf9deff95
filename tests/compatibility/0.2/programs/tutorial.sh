evo run patients.csv --target diagnosis --out first --effort 0.2 --backend local \
    --set model.positive=malignant --set model.threshold.recall=0.95
evo evaluate first outside.csv
evo report first
evo predict first outside.csv --coverage 0.95 --out predictions.csv
evo explain first outside.csv --out reasons.csv
evo refit first --out final --backend local
evo export final --out model.onnx
