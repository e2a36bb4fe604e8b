"""The stages of dvc.yaml: each is the function of its name in one of these modules. They load, call and save."""
