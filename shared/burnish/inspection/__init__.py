"""Surface inspection: the finish and roughness models, judged together against a recipe."""
