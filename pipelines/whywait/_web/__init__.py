"""The web app of `whywait ui`: its pages and their JSON, the work that they start, and who may reach them."""
