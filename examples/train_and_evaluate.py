"""Train a model on NSL-KDD, measure it on KDDTest+, and classify the rows of a frame with it."""

import sys

import pandas as pd

import nadscan

if len(sys.argv) != 3:
    sys.exit("usage: python train_and_evaluate.py KDDTrain+.txt KDDTest+.txt")
training, test = (pd.read_csv(path, header=None) for path in sys.argv[1:])

model = nadscan.train(training)
model.save("nslkdd-hybrid.nadscan")

results = nadscan.evaluate(model, test)
print(results)
print(results.to_frame().set_index("class")["recall"].idxmin(), "is missed most often")

model = nadscan.load_model("nslkdd-hybrid.nadscan")
print(model.predict_proba(test.head()).round(2).assign(predicted=model.predict(test.head())))
