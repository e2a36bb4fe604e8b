"""The file that MLflow keeps as a registered model's code, and runs to serve it."""

import base64
import re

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
        files = [_image_file(cell) for cell in model_input["image"]]
        boxes = [None if pd.isna(box).all() else box for box in model_input.reindex(columns=CORNERS).to_numpy(float)]
        return self.model.answers(self.model.predict_proba(files, boxes))


def _image_file(cell: str | bytes) -> bytes:
    """MLflow decodes base64 in only some forms of request. Text is never taken for a path on the server."""
    content = cell.encode() if isinstance(cell, str) else bytes(cell)
    return base64.b64decode(content) if re.fullmatch(rb"[A-Za-z0-9+/=\s]*", content) else content


set_model(Served())
