"""The file that MLflow keeps as a registered model's code, and runs to serve it."""

import base64

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

import cgda
from cgda.data.dataset import CORNERS


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = cgda.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]  # MLflow acts on hints
        """A row in (an image file and, if wanted, one box), a row out (the class and the probabilities)."""
        # Text is never taken for a path, so a request cannot read the server's files.
        files = [base64.b64decode(file) if isinstance(file, str) else bytes(file) for file in model_input["image"]]
        boxes = [None if pd.isna(box).all() else box for box in model_input.reindex(columns=CORNERS).to_numpy(float)]
        return self.model.answers(self.model.predict_proba(files, boxes))


set_model(Served())
