# The environment of `mlflow run`
dependencies: [-r requirements.txt]
