"""The recommended model. `fit.fit_recipe` is the whole of it; docs/recipe.md gives the reasons."""
