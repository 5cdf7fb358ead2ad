"""Load a data set as labelled examples."""

from nadscan.core.errors import ModelError
from nadscan.learning.datasets import nctu, nslkdd, table, traffic
from nadscan.learning.datasets.examples import Examples, Request
from nadscan.learning.names import Dataset

_LOADERS = {
    Dataset.NSLKDD: nslkdd.load,
    Dataset.NCTU: nctu.load,
    Dataset.TRAFFIC: traffic.load,
    Dataset.TABLE: table.load,
}


def load_examples(dataset: Dataset, request: Request) -> Examples:
    examples = _LOADERS[dataset](request)
    if request.schema not in (None, examples.schema):
        raise ModelError(f"the {dataset} data set cannot give {request.schema} features")
    return examples
